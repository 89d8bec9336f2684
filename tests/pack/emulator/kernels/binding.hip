// A binding as people write them: unguarded, dispatched on dtype, with an optional and a default argument.
#include <ATen/hip/HIPContext.h>
#include <torch/extension.h>

template <class T>
__global__ void scale(const T* x, const T* bias, T* y, float* calls, float factor, int64_t count) {
  const int64_t i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) y[i] = float(x[i]) * factor + (bias ? float(bias[i]) : 0.0f);
  if (i == 0) *calls += 1;
}

std::tuple<torch::Tensor, torch::Tensor, int64_t> run(torch::Tensor x, torch::Tensor calls,
                                                      std::optional<torch::Tensor> bias, double factor) {
  TORCH_CHECK(x.dim() == 2, "x must be a matrix, not ", x.sizes());
  x = x.contiguous();
  torch::Tensor y = torch::empty_like(x);
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, x.scalar_type(), "scale", [&] {
    scale<<<(x.numel() + 63) / 64, 64, 0, at::cuda::getCurrentCUDAStream()>>>(
        x.data_ptr<scalar_t>(), bias ? bias->data_ptr<scalar_t>() : nullptr, y.data_ptr<scalar_t>(),
        calls.data_ptr<float>(), factor, x.numel());
  });
  return {y, calls, x.numel()};
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("run", &run, py::arg("x"), py::arg("calls"), py::arg("bias") = py::none(), py::arg("factor") = 2.0);
}
