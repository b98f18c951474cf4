/// A struct whose pointer fields are set from buffers, by one method for each field.
///
/// `*filled` is what a launcher takes: the struct with its buffers' lengths. `**filled` is the bare struct.
///
/// cudarc's buffers stay borrowed, and ordered on the stream, for as long as this lives. Keep it until the launch is made.
#[must_use]
#[derive(Debug)]
pub struct Filled<'a, T> {
    /// A plainer name could hide one of the struct's own fields.
    pub(super) cudagen_fields: runtime::Fields<'a, T>,
}

impl<T> std::ops::Deref for Filled<'_, T> {
    type Target = runtime::WithLengths<T>;

    fn deref(&self) -> &Self::Target {
        &self.cudagen_fields.value
    }
}

impl<T> std::ops::DerefMut for Filled<'_, T> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.cudagen_fields.value
    }
}
