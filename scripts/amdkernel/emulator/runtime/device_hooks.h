// Included first in the device pass. Where the device library would talk to the driver, these weak
// definitions leave a call by name in the IR, which translate/system.py replaces.
#pragma once
#define HOOK extern "C" __attribute__((device, weak, noinline))
using hook_word = unsigned long;
HOOK void __ockl_grid_sync() {}
HOOK hook_word __ockl_printf_begin(hook_word) { return 0; }
HOOK hook_word __ockl_printf_append_string_n(hook_word, const char*, hook_word, unsigned) { return 0; }
HOOK hook_word __ockl_printf_append_args(hook_word, unsigned, hook_word, hook_word, hook_word, hook_word, hook_word,
                                         hook_word, hook_word, unsigned) { return 0; }
HOOK unsigned long long __ockl_dm_alloc(unsigned long long) { return 0; }
#undef HOOK
