// Each source that includes this has its own copy.
static __constant__ int bias;
