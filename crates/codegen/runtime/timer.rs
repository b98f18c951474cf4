/// Times work on a stream with CUDA events. It warms up first, and gives the median of several runs.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Timer<'a> {
    stream: Stream<'a>,
    warm_up: usize,
    runs: usize,
}

impl<'a> Timer<'a> {
    fn on(stream: Stream<'a>) -> Self {
        Self { stream, warm_up: 3, runs: 15 }
    }

    /// Sets the number of runs that are not timed.
    pub fn warm_up(self, warm_up: usize) -> Self {
        Self { warm_up, ..self }
    }

    /// Sets the number of runs that are timed, which is at least one.
    pub fn runs(self, runs: usize) -> Self {
        Self { runs: runs.max(1), ..self }
    }

    /// The median time that the stream takes for what one call of `work` puts on it.
    pub fn median(&self, mut work: impl FnMut() -> Result<(), Error>) -> Result<Duration, Error> {
        with_stream(self.stream, |stream| self.median_on(stream, &mut work))
    }

    fn median_on(&self, stream: &CudaStream, work: &mut dyn FnMut() -> Result<(), Error>) -> Result<Duration, Error> {
        let _entered = Entered::new(stream.context())?;
        let new_event = |_| timing_event(stream.context());
        let events = (0..=self.runs).map(new_event).collect::<Result<Vec<_>, _>>()?;
        for _ in 0..self.warm_up {
            work()?;
        }
        // The host does not wait between the runs, so the GPU is not timed while it idles.
        events[0].record(stream)?;
        for event in &events[1..] {
            work()?;
            event.record(stream)?;
        }
        let mut times = events.windows(2).map(|pair| pair[0].elapsed_ms(&pair[1])).collect::<Result<Vec<_>, _>>()?;
        times.sort_by(f32::total_cmp);
        Ok(Duration::from_secs_f64(f64::from(times[times.len() / 2].max(0.0)) / 1000.0))
    }

    /// The choice for which `work` is fastest, with its median time.
    ///
    /// A choice whose launch is refused, or that has no instance, is passed over. If all are, the first error is returned.
    pub fn fastest<C: Clone>(
        &self,
        choices: &[C],
        mut work: impl FnMut(C) -> Result<(), Error>,
    ) -> Result<(C, Duration), Error> {
        use self::ErrorKind::{Limit, NotFound, Requirement, Unavailable};
        let mut timed = Vec::new();
        let mut refusal = None;
        for choice in choices {
            match self.median(|| work(choice.clone())) {
                Ok(time) => timed.push((choice.clone(), time)),
                Err(error) if matches!(error.kind(), Limit | NotFound | Requirement | Unavailable) => {
                    refusal.get_or_insert(error);
                }
                Err(error) => return Err(error),
            }
        }
        let no_choice = || Error::new(NotFound, "the timer was given nothing to choose from".into());
        timed.into_iter().min_by_key(|(_, time)| *time).ok_or_else(|| refusal.unwrap_or_else(no_choice))
    }
}
