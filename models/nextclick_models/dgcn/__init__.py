"""DGCN-HN: Guo et al., "Deep Graph Convolutional Networks with Hybrid Normalization", and LightGCN."""
