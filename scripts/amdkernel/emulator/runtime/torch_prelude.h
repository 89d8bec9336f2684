// Precompiled, and included before a source that uses PyTorch. After it, naming the GPU means the CPU.
#include <torch/extension.h>
#include <torch/library.h>

#include "torch_device.h"

#define kCUDA kCPU
#define kHIP kCPU
#define CUDA CPU
#define AutogradCUDA AutogradCPU
#define cuda() cpu()
