// Included first in the device pass. Where the device library would talk to the driver, these definitions leave
// a call by name in the IR, which translate/system.py replaces. Their bodies only keep the optimiser away.
#pragma once
#define HOOK extern "C" __attribute__((device, used, noinline, convergent))
namespace emulator_hooks {

using word = unsigned long;

template <class... Values>
__attribute__((device)) word opaque(Values... values) {
  word result = (0 + ... + word(values));
  asm volatile("" : "+v"(result) : : "memory");
  return result;
}

HOOK void __ockl_grid_sync() { opaque(); }
HOOK word __ockl_printf_begin(word version) { return opaque(version); }
HOOK word __ockl_printf_append_string_n(word call, const char* text, word length, unsigned is_last) {
  return opaque(call, text, length, is_last);
}
HOOK word __ockl_printf_append_args(word call, unsigned count, word a, word b, word c, word d, word e, word f, word g,
                                    unsigned is_last) {
  return opaque(call, count, a, b, c, d, e, f, g, is_last);
}
HOOK unsigned long long __ockl_dm_alloc(unsigned long long bytes) { return opaque(bytes); }

}  // namespace emulator_hooks
#undef HOOK
