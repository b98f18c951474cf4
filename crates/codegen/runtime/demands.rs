/// What a kernel's `__block_size__` and `__cluster_dims__` demand of its launches.
#[derive(Clone, Copy, Debug, Default)]
pub struct Demands {
    pub block: Option<[u32; 3]>,
    pub cluster: Option<[u32; 3]>,
    /// An empty `__cluster_dims__()` demands clusters and leaves their size to the launch.
    pub needs_clusters: bool,
    /// With `__block_size__`, the driver reads the grid as a number of clusters.
    pub counts_clusters: bool,
}

impl Demands {
    /// Says which demand a launch goes against, if any. `grid` is `None` where it is yet to be rounded up.
    #[inline]
    fn conflict(&self, grid: Option<[u32; 3]>, block: [u32; 3], cluster: Option<[u32; 3]>) -> Option<String> {
        // CUDA lets a block of one thread stand for the kernel's own size.
        if let Some(own) = self.block.filter(|own| block != *own && block != [1; 3]) {
            return Some(match own {
                [1, 1, 1] => {
                    format!("a block is {:?}, and this kernel, like every tile kernel, takes blocks of 1", block)
                }
                _ => format!("a block is {:?}, and the kernel's __block_size__ is {:?}", block, own),
            });
        }
        match (cluster, self.cluster, grid) {
            (Some(given), Some(own), _) if given != own => {
                Some(format!("a cluster is {:?}, and the kernel's own cluster size is {:?}", given, own))
            }
            (None, None, _) if self.needs_clusters => {
                Some("its __cluster_dims__() leaves the size to the launch; give one with `Launch::cluster`".into())
            }
            (_, Some(own), Some(grid)) if !self.counts_clusters && !is_whole_clusters(grid, own) => {
                Some(format!("a grid of {:?} is not whole clusters of the kernel's __cluster_dims__ {:?}", grid, own))
            }
            _ => None,
        }
    }

    /// The opposite of `in_grid_units`.
    fn in_blocks(&self, grid: [u32; 3]) -> [u32; 3] {
        match self.cluster {
            Some(cluster) if self.counts_clusters => [0, 1, 2].map(|axis| grid[axis].saturating_mul(cluster[axis])),
            _ => grid,
        }
    }

    /// A number of blocks along each axis, in the unit that the driver counts this kernel's grid in.
    #[inline]
    fn in_grid_units(&self, blocks: [u32; 3]) -> [u32; 3] {
        match self.cluster {
            Some(cluster) if self.counts_clusters => [0, 1, 2].map(|axis| blocks[axis] / cluster[axis].max(1)),
            _ => blocks,
        }
    }
}

fn is_whole_clusters(grid: [u32; 3], cluster: [u32; 3]) -> bool {
    (0..3).all(|axis| grid[axis].checked_rem(cluster[axis]) == Some(0))
}

/// The number in the name of an architecture: 90 for `90a`.
fn capability_of(architecture: &str) -> i32 {
    architecture.trim_end_matches(['a', 'f']).parse().unwrap_or_default()
}

impl Engine {
    /// The architectures of this build that run on this GPU, with the one that the driver prefers first.
    fn usable_architectures(&self) -> &'static [&'static str] {
        let row = self.tables.loadable.iter().find(|row| row.gpus.contains(&self.limits.capability));
        row.map_or(&[], |row| row.architectures)
    }

    /// Whether the build gave a kernel code for this GPU. The answer needs no working context.
    fn is_built_for_gpu(&self, entry: &Entry) -> bool {
        self.usable_architectures().first().is_some_and(|chosen| entry.built_for.split(' ').any(|one| one == *chosen))
    }

    /// The demands of the code that the driver loaded, since `__CUDA_ARCH__` may decide a kernel's attributes.
    fn demands(&self, entry: &Entry, handle: &CudaFunction) -> Result<Demands, Error> {
        if entry.demands.is_empty() {
            return Ok(Demands::default());
        }
        // The driver has the last word: with CUDA_FORCE_PTX_JIT, it passes over the code that it would prefer.
        let loaded = handle.ptx_version()?;
        let usable = self.usable_architectures();
        let mut candidates = usable.iter().chain(entry.demands.iter().map(|(architecture, _)| architecture));
        let chosen = candidates.find(|one| capability_of(one) == loaded).or(usable.first());
        Ok(entry.demands.iter().find(|(one, _)| Some(one) == chosen).map(|found| found.1).unwrap_or_default())
    }
}
