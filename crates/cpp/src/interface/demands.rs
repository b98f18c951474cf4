//! What a kernel's attributes demand of its launches.

use cudagen_base::codec::codec;

/// The demands of `__block_size__` and `__cluster_dims__`, as the PTX for one architecture states them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Demands {
    /// The threads of a block along x, y and z. It is empty where the launch may choose.
    pub block: Vec<u64>,
    /// The blocks of a cluster along x, y and z. It is empty where the launch may choose.
    pub cluster: Vec<u64>,
    pub needs_clusters: bool,
    /// Whether the driver reads the grid as a number of clusters, and not of blocks.
    pub counts_clusters: bool,
}
codec! { struct Demands { block, cluster, needs_clusters, counts_clusters } }
