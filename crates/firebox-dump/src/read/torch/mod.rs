//! PyTorch's tensors, and the containers in which `torch.save` has put them over the years.

pub(super) mod legacy;
pub(super) mod rebuild;
pub(super) mod storage;
pub(super) mod tar;
