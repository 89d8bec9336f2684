// Loads, stores and atomics, with the checks on bounds, unwritten LDS, barriers and direct-to-LDS loads.
//
// The first two inputs are a flat address and how many of the access's bytes the lane really moves, which is
// how buffer instructions and masks leave lanes out. The first immediate is an element's size.
#include <cmath>

#include "machine.h"

namespace emulator {

enum Flags { kPolls = 1, kSynchronises = 2, kSkipsCompilersWait = 4 };

static inline u64 read_bytes(const void* from, u64 bytes) {
  u64 value = 0;
  switch (bytes) {
    case 1: return *(const u8*)from;
    case 2: std::memcpy(&value, from, 2); return value;
    case 4: std::memcpy(&value, from, 4); return value;
    case 8: std::memcpy(&value, from, 8); return value;
    default: std::memcpy(&value, from, bytes); return value;
  }
}

static inline void write_bytes(void* to, u64 value, u64 bytes) {
  if (bytes == 4) std::memcpy(to, &value, 4);
  else if (bytes == 2) std::memcpy(to, &value, 2);
  else std::memcpy(to, &value, bytes);
}

// One lane's access, once its address has been checked.
struct Access {
  enum Space { kGlobal, kLds, kPrivate };

  Wave& wave;
  const Instruction& at;
  Space space;
  u8* data = nullptr;  // null for a read outside an LDS or private array
  u32 array = 0;

  // `writing` names the access in a fault, and is null for a read.
  Access(Wave& wave, const Instruction& at, int lane, u64 address, u64 bytes, const char* writing)
      : wave(wave), at(at) {
    Launch& launch = *wave.group->launch;
    space = address >> 32 == kLdsAperture ? kLds : address >> 32 == kPrivateAperture ? kPrivate : kGlobal;
    if (space == kGlobal) {
      const u64 offset = address - launch.last_buffer.start, size = launch.last_buffer.bytes;
      if (offset >= size || offset + bytes > size) check_global(wave, at, lane, address, bytes, writing ? writing : "a load");
      data = (u8*)address;
      return;
    }
    const std::vector<Span>& arrays = space == kLds ? launch.lds_arrays : wave.private_arrays;
    const u64 offset = address & low_bits(kOffsetBits);
    array = u32(address) >> kOffsetBits;
    const Span span = array < arrays.size() ? arrays[array] : Span{};
    if (offset + bytes <= span.bytes)
      data = (space == kLds ? wave.group->lds.data() : wave.private_memory.data() + lane * span.bytes) + span.start + offset;
    else if (writing)
      out_of_bounds(lane, u32(address), arrays, writing);
  }

  [[noreturn]] __attribute__((noinline)) void out_of_bounds(int lane, u32 address, const std::vector<Span>& arrays,
                                                            const char* writing) const {
    const u32 nearest = (address + (1 << (kOffsetBits - 2))) >> kOffsetBits;
    const std::string size = std::to_string(nearest < arrays.size() ? arrays[nearest].bytes : 0) + " bytes of ";
    const char* what = space == kPrivate ? "a local array" : nearest ? "an LDS array" : "dynamic LDS that the launch asked for";
    wave.fault(at, lane, std::string(writing) + " out of bounds, at byte " +
                             std::to_string(int(address - (nearest << kOffsetBits))) + " of the " + size + what);
  }

  LdsByte& shadow(u64 offset) const {
    LdsByte& byte = wave.group->shadow[data - wave.group->lds.data() + offset];
    if (byte.epoch != wave.group->epoch) byte.epoch = wave.group->epoch, byte.writers = byte.readers = byte.atomics = 0;
    return byte;
  }
  u64 key(u64 offset) const { return u64(wave.group->epoch) << 32 | (data - wave.group->lds.data() + offset); }

  Origin note_read(u64 offset, bool is_atomic) const {
    const Workgroup& group = *wave.group;
    const u32 me = 1u << wave.number;
    LdsByte& byte = shadow(offset);
    if (!is_atomic) byte.readers |= me;
    if (byte.load) {
      const Wave& loader = group.waves[byte.load % 32];
      if (byte.load / 32 > loader.completed) return {kBeforeWait, at.site};
      if (&loader != &wave && byte.load / 32 > loader.completed_before_barrier) return {kRace, at.site};
    }
    if ((byte.writers && !(byte.writers & me)) || (!is_atomic && byte.atomics & ~me)) return {kRace, at.site};
    if (group.is_repeat && !is_atomic)
      if (auto found = group.overtaken_reads.find(key(offset)); found != group.overtaken_reads.end() && found->second & me)
        return {kRace, at.site};
    return {byte.origin.cause, byte.origin.site ? byte.origin.site : at.site};
  }

  // A word is undefined only if all of it is, since wide loads also fetch what is never used.
  u64 read(u64 offset, u64 bytes, Origin& origin, bool is_atomic = false) const {
    origin = {data ? kDefined : kOutsideArray, at.site};
    if (!data) return low_bits(8 * bytes);
    if (space == kLds) {
      bool is_defined = false;
      for (u64 byte = 0; byte < bytes; ++byte) is_defined |= !(origin = note_read(offset + byte, is_atomic)).cause;
      if (is_defined) origin.cause = kDefined;
    }
    return read_bytes(data + offset, bytes);
  }

  // Writing what is already there races with nothing.
  void write(u64 offset, u64 bytes, u64 value, Origin origin, bool is_atomic = false, u32 load = 0) const {
    Workgroup& group = *wave.group;
    const u64 old = read_bytes(data + offset, bytes);
    const u32 me = 1u << wave.number;
    if (old != value && space != kPrivate) group.polls = 0;
    if (space == kGlobal && group.can_repeat) group.undo.push_back({u64(data + offset), old, bytes});
    for (u64 index = offset; space == kLds && index < offset + bytes; ++index) {
      LdsByte& byte = shadow(index);
      if (old == value && !byte.origin.cause && !origin.cause && (load || !byte.load)) {
        if (byte.writers) byte.writers |= me;
        continue;
      }
      if (byte.readers & ~me && !group.is_repeat) group.overtaken_reads[key(index)] |= byte.readers & ~me;
      if (is_atomic) byte.atomics |= me;
      else byte.writers = me;
      byte.origin = origin.cause ? origin : Origin{kDefined, 0};
      byte.load = load;
    }
    write_bytes(data + offset, value, bytes);
  }
};

static inline Origin origin_in(const Register& value, int lane) {
  return value.undefined >> lane & 1 ? value.origin : Origin{kDefined, 0};
}

static void note_flags(Wave& wave, i64 flags, Access::Space space) {
  wave.group->polls += flags & kPolls;
  if (space == Access::kLds && flags & kSynchronises) wave.group->synchronises_by_flags = true;
}

// The hardware moves at most 16 bytes a lane in one instruction.
static u32 instructions_for(u64 bytes) { return (bytes + 15) / 16; }

INSTRUCTION(load) {
  const Register &addresses = wave.in(at, 0), &limits = wave.in(at, 1);
  const u64 size = at.immediate(0), flags = at.immediate(1);
  Access::Space space = Access::kGlobal;
  for (u32 index = 0; index < at.outputs; ++index) {
    wave.out(at, index) = {};
    wave.out(at, index).mark(addresses.undefined, addresses.origin);
  }
  LANES_IN(lane, wave.active) {
    const u64 limit = limits.lane[lane];
    if (!limit || addresses.undefined >> lane & 1) continue;
    const Access access(wave, at, lane, addresses.lane[lane], limit, nullptr);
    space = access.space;
    if (space == Access::kLds && !wave.tracked_loads.empty() && !(flags & kSkipsCompilersWait))
      if (auto found = wave.tracked_loads.find(access.array); found != wave.tracked_loads.end())
        wave.complete(found->second);
    for (u64 index = 0, offset = 0; offset < limit; ++index, offset += size) {
      Origin origin;
      Register& result = wave.out(at, index);
      result.lane[lane] = access.read(offset, std::min(size, limit - offset), origin, flags & kSynchronises);
      if (origin.cause) result.mark(Mask(1) << lane, origin);
    }
  }
  note_flags(wave, flags, space);
  if (space == Access::kGlobal) wave.issued += instructions_for(size * at.outputs);
}

INSTRUCTION(store) {
  const Register &addresses = wave.in(at, 0), &limits = wave.in(at, 1);
  const u64 size = at.immediate(0);
  Access::Space space = Access::kGlobal;
  LANES_IN(lane, wave.active) {
    const u64 limit = limits.lane[lane];
    if (!limit) continue;
    if (addresses.undefined) wave.require_defined(at, addresses, Mask(1) << lane, "a store's address");
    const Access access(wave, at, lane, addresses.lane[lane], limit, "a store");
    space = access.space;
    for (u64 index = 2, offset = 0; offset < limit; ++index, offset += size) {
      const Register& value = wave.in(at, index);
      if (value.undefined && space == Access::kGlobal) wave.require_defined(at, value, Mask(1) << lane, "a stored value");
      access.write(offset, std::min(size, limit - offset), value.lane[lane], origin_in(value, lane));
    }
  }
  if (space == Access::kGlobal) wave.issued += instructions_for(size * (at.inputs - 2));
}

// Copies global memory to the LDS address in the third input. Bytes past the limit arrive as zeros.
INSTRUCTION(load_to_lds) {
  const u64 size = at.immediate(0), step = std::min<u64>(size, 4);
  const u32 number = ++wave.issued;
  LANES_IN(lane, wave.active) {
    const u64 limit = wave.in(at, 1).lane[lane];
    const u8* source = limit ? Access(wave, at, lane, wave.in(at, 0).lane[lane], limit, nullptr).data : nullptr;
    const Access target(wave, at, lane, wave.in(at, 2).lane[lane], size, "a direct-to-LDS load");
    for (u64 offset = 0; offset < size; offset += step) {
      const u64 value = offset < limit ? read_bytes(source + offset, step) : 0;
      target.write(offset, step, value, {kDefined, 0}, false, number * 32 + wave.number);
    }
    if (!(at.immediate(1) & kSkipsCompilersWait)) wave.tracked_loads[target.array] = number;
  }
}

// s_waitcnt vmcnt(N): all but the last N memory instructions complete.
INSTRUCTION(wait) {
  if (wave.issued > at.immediate(0)) wave.complete(wave.issued - at.immediate(0));
}

INSTRUCTION(release_fence) {
  for (const auto& [array, number] : wave.tracked_loads) wave.complete(number);
}

INSTRUCTION(mark) { wave.marks.push_back(wave.issued); }

INSTRUCTION(wait_for_mark) {
  if (i64(wave.marks.size()) > at.immediate(0)) wave.complete(wave.marks.end()[-1 - at.immediate(0)]);
}

// memmove and memset. The inputs are the target, the length, and the source or the byte.
INSTRUCTION(copy) {
  std::vector<std::pair<u64, Origin>> words;
  LANES_IN(lane, wave.active) {
    const u64 bytes = wave.in(at, 1).lane[lane], from = wave.in(at, 2).lane[lane], step = bytes % 4 ? 1 : 4;
    if (!bytes) continue;
    const Access target(wave, at, lane, wave.in(at, 0).lane[lane], bytes, "a store");
    words.assign(bytes / step, {from * 0x01010101 & low_bits(8 * step), {kDefined, 0}});
    if (at.immediate(0)) {
      const Access source(wave, at, lane, from, bytes, nullptr);
      for (u64 index = 0; index < words.size(); ++index)
        words[index].first = source.read(index * step, step, words[index].second);
    }
    for (u64 index = 0; index < words.size(); ++index)
      target.write(index * step, step, words[index].first, words[index].second);
  }
}

INSTRUCTION(allocate) {
  auto& arrays = wave.private_arrays;
  const u64 start = arrays.empty() ? 0 : arrays.back().start + kLanes * arrays.back().bytes, bytes = at.immediate(0);
  wave.private_memory.resize(start);
  wave.private_memory.resize(start + kLanes * bytes, 0xff);
  ALL_LANES(lane) wave.out(at).lane[lane] = arrays.size() << kOffsetBits;
  wave.out(at).undefined = 0;
  arrays.push_back({start, bytes});
}

// In the order of ATOMICS in translate/memory.py.
enum Atomic { kXchg, kCmpxchg, kAdd, kSub, kAnd, kNand, kOr, kXor, kMax, kMin, kUmax, kUmin, kInc, kDec, kFadd, kFsub, kFmax, kFmin };

static u64 combine_reals(Atomic kind, u64 old, u64 operand, u64 bytes, bool is_bfloat) {
  const Format format = bytes == 4 ? Format{8, 23, 127, 0} : is_bfloat ? Format{8, 7, 127, 0} : Format{5, 10, 15, 0};
  const double a = bytes == 8 ? bit_cast<double>(old) : format.decode(old);
  const double b = bytes == 8 ? bit_cast<double>(operand) : format.decode(operand);
  const double result = kind == kFadd ? a + b : kind == kFsub ? a - b : kind == kFmax ? std::fmax(a, b) : std::fmin(a, b);
  return bytes == 8 ? bit_cast<u64>(result) : bytes == 4 ? bit_cast<u32>(float(result)) : format.encode(result);
}

static u64 combine(Atomic kind, u64 old, u64 operand, u64 expected, u64 bytes, bool is_bfloat) {
  const bool is_less = sign_extend(old, 8 * bytes) < sign_extend(operand, 8 * bytes);
  switch (kind) {
    case kXchg: return operand;
    case kCmpxchg: return old == expected ? operand : old;
    case kAdd: return old + operand;
    case kSub: return old - operand;
    case kAnd: return old & operand;
    case kNand: return ~(old & operand);
    case kOr: return old | operand;
    case kXor: return old ^ operand;
    case kMax: return is_less ? operand : old;
    case kMin: return is_less ? old : operand;
    case kUmax: return std::max(old, operand);
    case kUmin: return std::min(old, operand);
    case kInc: return old >= operand ? 0 : old + 1;
    case kDec: return old == 0 || old > operand ? operand : old - 1;
    default: return combine_reals(kind, old, operand, bytes, is_bfloat);
  }
}

// The further inputs are the operand and the expected value; the further immediates the kind and bfloat16.
INSTRUCTION(atomic) {
  const Register &addresses = wave.in(at, 0), &operands = wave.in(at, 2);
  const u64 size = at.immediate(0);
  const Atomic kind = Atomic(at.immediate(1));
  Register& result = wave.out(at) = {};
  Access::Space space = Access::kGlobal;
  LANES_IN(lane, wave.active) {
    if (wave.in(at, 1).lane[lane] < size) continue;
    wave.require_defined(at, addresses, Mask(1) << lane, "an atomic's address");
    const Access access(wave, at, lane, addresses.lane[lane], size, "an atomic");
    space = access.space;
    if (space == Access::kGlobal) wave.require_defined(at, operands, Mask(1) << lane, "an atomic's operand");
    Origin origin;
    const u64 old = result.lane[lane] = access.read(0, size, origin, true);
    if (origin.cause) result.mark(Mask(1) << lane, origin);
    if (kind == kXchg || !origin.cause) origin = origin_in(operands, lane);
    const u64 value = combine(kind, old, operands.lane[lane], wave.in(at, 3).lane[lane], size, at.immediate(2));
    access.write(0, size, value & low_bits(8 * size), origin, true);
  }
  note_flags(wave, kind <= kCmpxchg ? kPolls | kSynchronises : kPolls, space);
  wave.issued += space == Access::kGlobal;
}

}  // namespace emulator
