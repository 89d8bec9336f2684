// Instructions that move data between lanes. Their patterns and layouts are tables from translate/.
#include "machine.h"

namespace emulator {

// Each lane reads the first input in the lane that its second input names.
INSTRUCTION(gather) {
  const Register &values = wave.in(at, 0), &sources = wave.in(at, 1);
  Register& result = wave.out(at);
  ALL_LANES(lane) result.lane[lane] = values.lane[sources.lane[lane] % kLanes];
  result.undefined = 0;
  result.mark(sources.undefined, sources.origin);
  if (values.undefined)
    ALL_LANES(lane) result.mark((values.undefined >> sources.lane[lane] % kLanes & 1) << lane, values.origin);
}

// Each active lane sends the first input to the lane that its second input names. The highest sender wins.
INSTRUCTION(scatter) {
  const Register &values = wave.in(at, 0), &targets = wave.in(at, 1);
  Register& result = wave.out(at) = {};
  LANES_IN(lane, wave.active) {
    const u64 target = targets.lane[lane] % kLanes;
    result.lane[target] = values.lane[lane];
    result.undefined &= ~(Mask(1) << target);
    result.mark((values.undefined >> lane & 1) << target, values.origin);
  }
}

INSTRUCTION(ballot) {
  const Register& votes = wave.in(at, 0);
  Register& result = wave.out(at);
  Mask lanes = 0;
  ALL_LANES(lane) lanes |= (votes.lane[lane] & 1) << lane;
  ALL_LANES(lane) result.lane[lane] = lanes & wave.active;
  result.undefined = 0;
}

INSTRUCTION(require_whole_wave) {
  const int size = wave.group->launch->program.device.wave_size;
  if (wave.active != low_bits(size))
    wave.fault(at, __builtin_ctzll(wave.active),
               wave.group->launch->program.texts[at.immediate(0)] + " needs all " + std::to_string(size) +
                   " lanes of a wave, but " + std::to_string(__builtin_popcountll(wave.active)) + " are active");
}

// D = A B + C on doubles. The inputs are A's registers, B's, then C's. The immediates are the number of blocks,
// M, N and K, then tables that give `register * 64 + lane` for A[block][m][k], B[block][k][n] and D[block][m][n].
INSTRUCTION(matrix) {
  constexpr int kMaxSide = 32, kMaxDepth = 128, kMaxInputs = 128;
  const int blocks = at.immediate(0), rows = at.immediate(1), columns = at.immediate(2), depth = at.immediate(3);
  const auto& tables = wave.group->launch->program.tables;
  const int *a_places = tables[at.immediate(4)].data(), *b_places = tables[at.immediate(5)].data();
  const int* d_places = tables[at.immediate(6)].data();
  const Register* inputs[kMaxInputs];
  Mask any_undefined = 0;
  for (u32 index = 0; index < at.inputs; ++index) any_undefined |= (inputs[index] = &wave.in(at, index))->undefined;
  for (u32 index = 0; index < at.outputs; ++index) wave.out(at, index) = *inputs[at.inputs - at.outputs + index];
  const auto element = [&](u32 place) { return bit_cast<double>(inputs[place / kLanes]->lane[place % kLanes]); };
  const auto origin = [&](const int* places, int stride) {
    for (int k = 0; any_undefined && k < depth; ++k)
      if (const int place = places[k * stride]; inputs[place / kLanes]->undefined >> place % kLanes & 1)
        return inputs[place / kLanes]->origin;
    return Origin{kDefined, 0};
  };

  for (int block = 0; block < blocks; ++block, b_places += depth * columns) {
    alignas(64) double b[kMaxDepth][kMaxSide];
    Origin column_origins[kMaxSide];
    for (int k = 0; k < depth; ++k)
      for (int n = 0; n < kMaxSide; ++n) b[k][n] = n < columns ? element(b_places[k * columns + n]) : 0;
    for (int n = 0; n < columns; ++n) column_origins[n] = origin(b_places + n, columns);
    for (int m = 0; m < rows; ++m, a_places += depth) {
      double sums[kMaxSide] = {};
      for (int k = 0; k < depth; ++k) {
        const double a = element(a_places[k]);
        for (int n = 0; n < kMaxSide; ++n) sums[n] += a * b[k][n];
      }
      const Origin row_origin = origin(a_places, 1);
      for (int n = 0; n < columns; ++n) {
        const u32 place = *d_places++, lane = place % kLanes;
        Register& result = wave.out(at, place / kLanes);
        result.lane[lane] = bit_cast<u64>(bit_cast<double>(result.lane[lane]) + sums[n]);
        if (row_origin.cause) result.mark(Mask(1) << lane, row_origin);
        if (column_origins[n].cause) result.mark(Mask(1) << lane, column_origins[n]);
      }
    }
  }
}

}  // namespace emulator
