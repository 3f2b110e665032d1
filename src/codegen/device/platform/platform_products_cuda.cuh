// The interface of platform_products.cuh on NVIDIA GPUs.
#pragma once

#define XL_GRID_CONSTANT const __attribute__((grid_constant))

namespace xl {

XL_FN f32 unspecified() {
  f32 value;
  asm volatile("" : "=f"(value));
  return value;
}

XL_FN int sameInWarp(int x) { return __shfl_sync(~0u, x, 0); }

XL_FN u32 sharedAddressOf(const void* pointer) { return static_cast<u32>(__cvta_generic_to_shared(pointer)); }
XL_FN bool isLastWarpToCount(u32& counter, u32 last) {
  u32 old = 0;
  asm volatile("{ .reg .pred p; elect.sync _|p, -1; @p atom.shared.inc.u32 %0, [%1], %2; }"
               : "+r"(old)
               : "r"(sharedAddressOf(&counter)), "r"(last)
               : "memory");
  return old == last;
}

#if __CUDA_ARCH__ >= 800
XL_FN void commitCopies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int kGroups>
XL_FN void awaitCopiesBut() {
  asm volatile("cp.async.wait_group %0;" : : "n"(kGroups) : "memory");
}
#else
XL_FN void commitCopies() {}
template <int kGroups>
XL_FN void awaitCopiesBut() {}
#endif

XL_FN void fenceSharedWrites() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

XL_FN void initMbarrier(u64& barrier) {
  asm volatile("mbarrier.init.shared.b64 [%0], 1;" : : "r"(sharedAddressOf(&barrier)) : "memory");
}
XL_FN void expectBytes(u64& barrier, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
               :
               : "r"(sharedAddressOf(&barrier)), "r"(bytes)
               : "memory");
}
XL_FN void startBoxCopy(const TensorMap& map, int element, int row, int batch, void* shared, u64& barrier) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%2, %3, %4}], [%5];"
      :
      : "r"(sharedAddressOf(shared)), "l"(&map), "r"(element), "r"(row), "r"(batch),
        "r"(sharedAddressOf(&barrier))
      : "memory");
}
/// The vote lets ptxas prove that the warp is converged afterwards, and so use uniform registers.
XL_FN void awaitMbarrier(u64& barrier, u32 parity) {
  asm volatile(R"({
    .reg .pred p;
    again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1;
    vote.sync.all.pred p, p, -1;
    @!p bra.uni again; })"
               :
               : "r"(sharedAddressOf(&barrier)), "r"(parity)
               : "memory");
}

XL_FN void loadMatrices(u32 (&words)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(sharedAddressOf(row))
               : "memory");
}

#define XL_MMA(T, shapeAndTypes)                                               \
  XL_FN void mma(T /*type*/, f32* sums, const u32* a, const u32* b) {          \
    asm("mma.sync.aligned." shapeAndTypes                                      \
        ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));   \
  }
XL_MMA(f16, "m16n8k16.row.col.f32.f16.f16")
XL_MMA(bf16, "m16n8k16.row.col.f32.bf16.bf16")
XL_MMA(f32, "m16n8k8.row.col.f32.tf32.tf32")
#undef XL_MMA

/// The compiler does not know that wgmma works in the background, so this keeps its own uses of the sums on
/// their side of a fence or a wait.
XL_FN void pinSums(f32 (&sums)[64]) {
  XL_UNROLL
  for (int i = 0; i < 64; ++i) asm volatile("" : "+f"(sums[i]) : : "memory");
}
XL_FN void beginWgmmas(f32 (&sums)[64]) {
  pinSums(sums);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}
XL_FN void commitWgmmas() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int kGroups>
XL_FN void awaitWgmmasBut(f32 (&sums)[64]) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" : : "n"(kGroups) : "memory");
  pinSums(sums);
}

#define XL_SUMS_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define XL_SUMS_16(i) XL_SUMS_4(i), XL_SUMS_4(i + 4), XL_SUMS_4(i + 8), XL_SUMS_4(i + 12)
// `options` are the signs of the two operands, and for 16 bits whether each is transposed.
#define XL_WGMMA(T, shapeAndTypes, options)                                                 \
  XL_FN void wgmma(T /*type*/, f32(&sums)[64], u64 a, u64 b, bool adds) {                   \
    asm volatile(                                                                           \
        "{ .reg .pred p; setp.ne.b32 p, %66, 0;"                                            \
        " wgmma.mma_async.sync.aligned." shapeAndTypes                                      \
        " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15,"           \
        " %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31,"  \
        " %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47,"  \
        " %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63}," \
        " %64, %65, p, " options "; }"                                                      \
        : XL_SUMS_16(0), XL_SUMS_16(16), XL_SUMS_16(32), XL_SUMS_16(48)                     \
        : "l"(a), "l"(b), "r"(int{adds}));                                                  \
  }
XL_WGMMA(f16, "m64n128k16.f32.f16.f16", "1, 1, 0, 0")
XL_WGMMA(bf16, "m64n128k16.f32.bf16.bf16", "1, 1, 0, 0")
XL_WGMMA(f32, "m64n128k8.f32.tf32.tf32", "1, 1")
#undef XL_WGMMA
#undef XL_SUMS_16
#undef XL_SUMS_4

}  // namespace xl
