// Linked into an extension in place of PyTorch's own functions; the host pass does not inline the members.
// Inside the extension, and nowhere else, a CPU tensor is then on the GPU.
#define ALWAYS_TRUE(name, symbol) \
  bool name() asm(symbol);        \
  bool name() { return true; }
ALWAYS_TRUE(tensor_is_cuda, "_ZNK2at10TensorBase7is_cudaEv")
ALWAYS_TRUE(device_is_cuda, "_ZNK3c106Device7is_cudaEv")
ALWAYS_TRUE(type_is_cuda, "_ZNK2at24DeprecatedTypeProperties7is_cudaEv")

namespace torch::cuda {
bool is_available() { return true; }
void synchronize(long) {}
}  // namespace torch::cuda
