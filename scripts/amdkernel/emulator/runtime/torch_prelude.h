// Precompiled, and included before a source that uses PyTorch.
#include <torch/extension.h>
#include <torch/library.h>

#include "torch_device.h"
