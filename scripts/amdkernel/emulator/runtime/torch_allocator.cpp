// Once loaded, PyTorch's CPU tensors are device memory: the emulator knows their bounds, and they start as NaN.
#include <c10/core/CPUAllocator.h>

#include "api.h"

static struct Allocator final : c10::Allocator {
  Allocator() { c10::SetCPUAllocator(this, /*priority=*/1); }

  c10::DataPtr allocate(size_t bytes) override {
    void* data = bytes ? emulator_allocate(bytes) : nullptr;
    TORCH_CHECK(data || !bytes, "not enough memory: you tried to allocate ", bytes, " bytes");
    return {data, data, emulator_free, c10::Device(c10::kCPU)};
  }
  c10::DeleterFnPtr raw_deleter() const override { return emulator_free; }
  void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }
}* const allocator = new Allocator;
