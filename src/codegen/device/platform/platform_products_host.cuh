// The interface of platform_products.cuh on the host back end.
//
// Each instruction is emulated from its description in the PTX manual, and not from the layouts that the
// generator derives, so that a mistake in either shows as a wrong product. A TMA copy happens as early as it
// could on a GPU, and a wgmma as late, which exposes a buffer that is refilled too soon.
#pragma once

#define XL_GRID_CONSTANT const

namespace xl {

XL_FN f32 unspecified() { return notANumber<f32>(); }

XL_FN int sameInWarp(int x) { return x; }

XL_FN bool isLastWarpToCount(u32& counter, u32 last) {
  syncWarp();
  if (threadInBlock() % 32 != 0) return false;
  counter = counter == last ? 0 : counter + 1;
  return counter == 0;
}
XL_FN u32 sharedAddressOf(const void* pointer) {
  return static_cast<u32>(static_cast<const u8*>(pointer) - static_cast<const u8*>(sharedMemory()));
}
XL_FN void commitCopies() {}
template <int kGroups>
XL_FN void awaitCopiesBut() {}
XL_FN void fenceSharedWrites() {}

/// The hardware's 128-byte swizzle xors bits 7 to 9 of an address in shared memory into its bits 4 to 6.
XL_FN u8* swizzled(u32 address) {
  return static_cast<u8*>(sharedMemory()) + (address ^ (address >> 3 & 0x70));
}

struct __attribute__((may_alias)) Mbarrier {
  u32 phase;
  u32 pendingBytes;
};
XL_FN void initMbarrier(u64& barrier) { reinterpret_cast<Mbarrier&>(barrier) = {}; }
XL_FN void expectBytes(u64& barrier, u32 bytes) {
  u32& pending = reinterpret_cast<Mbarrier&>(barrier).pendingBytes;
  expect(pending == 0, "a second arrival in one phase of an mbarrier");
  pending = bytes;
}
XL_FN void awaitMbarrier(u64& barrier, u32 parity) {
  const u32& phase = reinterpret_cast<Mbarrier&>(barrier).phase;
  while (phase % 2 == parity) xorlaneHooks.awaitChange(&phase);
  syncWarp();
}

/// On the host, a TensorMap holds the TensorGeometry as it is.
XL_FN void startBoxCopy(const TensorMap& map, int element, int row, int batch, void* shared, u64& barrier) {
  TensorGeometry tensor;
  __builtin_memcpy(&tensor, map.bytes, sizeof(tensor));
  constexpr u32 kBoxBytes = TensorGeometry::kBoxBytes;
  const u32 to = sharedAddressOf(shared);
  requireAligned(tensor.data, 16);
  expect(tensor.rowBytes > 0 && tensor.batchBytes > 0 && (tensor.rowBytes | tensor.batchBytes) % 16 == 0 &&
             tensor.depth > 0 && tensor.rows > 0 && tensor.boxRows <= 256 && to % 1024 == 0,
         "a copy that TMA does not take");
  for (u32 piece = 0; piece < tensor.boxRows * kBoxBytes; piece += 16) {
    const i64 ownRow = row + piece / kBoxBytes, byte = element * tensor.elementBytes + piece % kBoxBytes;
    const i64 inside = lesser<i64>(tensor.depth * tensor.elementBytes - byte, 16);
    __builtin_memset(swizzled(to + piece), 0, 16);
    if (inside <= 0 || ownRow >= tensor.rows || batch >= tensor.batches) continue;
    const i64 offset = batch * tensor.batchBytes + ownRow * tensor.rowBytes + byte;
    __builtin_memcpy(swizzled(to + piece), static_cast<const u8*>(tensor.data) + offset, inside);
  }
  auto& state = reinterpret_cast<Mbarrier&>(barrier);
  expect(state.pendingBytes >= tensor.boxRows * kBoxBytes, "a copy of more bytes than its mbarrier expects");
  state.pendingBytes -= tensor.boxRows * kBoxBytes;
  if (state.pendingBytes == 0) ++state.phase;
}

/// Calls `use(all)` with each lane's `own`.
template <class T, class Use>
XL_FN void withAllLanes(const T& own, Use use) {
  static thread_local T ofThreads[1024];
  ofThreads[threadInBlock()] = own;
  syncWarp();
  use(ofThreads + threadInBlock() / 32 * 32);
  syncWarp();
}

XL_FN void loadMatrices(u32 (&words)[4], const void* row) {
  requireAligned(row, 16);
  const int lane = threadInBlock() % 32;
  withAllLanes(static_cast<const u8*>(row), [&](const u8* const* rows) {
    for (int i = 0; i < 4; ++i) __builtin_memcpy(&words[i], rows[8 * i + lane / 4] + lane % 4 * 4, 4);
  });
}

/// The 32 bytes of one query or key that an instruction takes, as the numbers that it multiplies.
template <class T>
struct InstructionRow {
  static constexpr int kCount = 32 / sizeof(T);
  f32 values[kCount];

  XL_FN explicit InstructionRow(const u32 (&words)[8]) {
    for (int i = 0; i < kCount; ++i) {
      if constexpr (kHalf<T>) {
        values[i] = widen(T{static_cast<u16>(words[i / 2] >> i % 2 * 16)});
      } else {
        values[i] = bitCast<f32>(words[i] & 0xffffe000);  // TF32 ignores the low 13 bits.
      }
    }
  }
  /// A tensor core adds an instruction's exact products in a wider format.
  XL_FN f32 addTo(f32 sum, const InstructionRow& other) const {
    f64 total = sum;
    for (int i = 0; i < kCount; ++i) total += f64{values[i]} * other.values[i];
    return static_cast<f32>(total);
  }
};

template <class T>
XL_FN void mma(T /*type*/, f32* sums, const u32* a, const u32* b) {
  struct Operands {
    u32 a[4], b[2];
  };
  const int lane = threadInBlock() % 32;
  withAllLanes(Operands{{a[0], a[1], a[2], a[3]}, {b[0], b[1]}}, [&](const Operands* lanes) {
    for (int i = 0; i < 4; ++i) {
      const int col = lane % 4 * 2 + i % 2;
      u32 query[8], key[8];
      for (int word = 0; word < 8; ++word) {
        query[word] = lanes[lane / 4 * 4 + word % 4].a[i / 2 + word / 4 * 2];
        key[word] = lanes[col * 4 + word % 4].b[word / 4];
      }
      sums[i] = InstructionRow<T>(query).addTo(sums[i], InstructionRow<T>(key));
    }
  });
}

template <class T>
XL_FN InstructionRow<T> rowOfMatrix(u64 descriptor, int row) {
  expect(descriptor >> 62 == 1, "a wgmma on a matrix without the 128-byte swizzle");
  const u32 start = (descriptor & 0x3fff) * 16, eightRows = (descriptor >> 32 & 0x3fff) * 16;
  const u32 address = start + row / 8 * eightRows + row % 8 * 128;
  u32 words[8];
  __builtin_memcpy(words, swizzled(address), 16);
  __builtin_memcpy(words + 4, swizzled(address + 16), 16);
  return InstructionRow<T>(words);
}
template <class T>
XL_FN void runWgmma(f32 (&sums)[64], u64 a, u64 b, bool adds) {
  const int lane = threadInBlock() % 32, row = threadInBlock() / 32 % 4 * 16 + lane / 4;
  const InstructionRow<T> queries[2] = {rowOfMatrix<T>(a, row), rowOfMatrix<T>(a, row + 8)};
  for (int i = 0; i < 32; ++i) {
    const InstructionRow<T> key = rowOfMatrix<T>(b, i / 2 * 8 + lane % 4 * 2 + i % 2);
    for (int half = 0; half < 2; ++half) {
      f32& sum = sums[i / 2 * 4 + half * 2 + i % 2];
      sum = queries[half].addTo(adds ? sum : 0, key);
    }
  }
}

/// The wgmmas that a thread has started and not yet waited for.
struct WgmmaQueue {
  static constexpr u32 kMost = 16;
  struct Started {
    void (*run)(f32 (&)[64], u64, u64, bool);
    u64 a, b;
    bool adds;
    u32 group;
  } ring[kMost];
  u32 started, finished, groups;

  XL_FN static WgmmaQueue& own() {
    static thread_local WgmmaQueue ofThreads[512];
    return ofThreads[threadInBlock()];
  }
};
XL_FN void beginWgmmas(f32 (& /*sums*/)[64]) {}
template <class T>
XL_FN void wgmma(T /*type*/, f32 (& /*sums*/)[64], u64 a, u64 b, bool adds) {
  WgmmaQueue& queue = WgmmaQueue::own();
  queue.ring[queue.started++ % queue.kMost] = {runWgmma<T>, a, b, adds, queue.groups};
}
XL_FN void commitWgmmas() { ++WgmmaQueue::own().groups; }
template <int kGroups>
XL_FN void awaitWgmmasBut(f32 (&sums)[64]) {
  WgmmaQueue& queue = WgmmaQueue::own();
  for (; queue.finished != queue.started; ++queue.finished) {
    const WgmmaQueue::Started& next = queue.ring[queue.finished % queue.kMost];
    if (queue.groups - next.group <= kGroups) break;
    next.run(sums, next.a, next.b, next.adds);
  }
}

}  // namespace xl
