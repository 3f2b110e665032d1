// Runs a DeviceHeader's functions on registers that the host fills and reads, by the layout's own arithmetic.
#pragma once

#include <fmt/format.h>

#include <cstring>

#include "support/devices.h"
#include "support/few_cases.h"
#include "support/layouts.h"

namespace xorlane::test {

/// The bits of elements of any type.
using Cells = std::vector<std::uint64_t>;

inline int threadsOf(const LinearLayout& layout) {
  return static_cast<int>(layout.getInDimSize("lane") * layout.getInDimSize("warp"));
}

/// The row-major index of what each thread's each register holds.
inline std::vector<int> elementsOf(const LinearLayout& layout) {
  const LinearLayout rowMajor = layout.transposeOuts({"col", "row"});
  std::vector<int> elements;
  while (elements.size() < layout.getTotalInDimSize())
    elements.push_back(static_cast<int>(rowMajor.applyFlat(elements.size())));
  return elements;
}

/// A kernel round `body`, which has `x[N]` of type T from `in`, the ints `a` and `b`, and `put(i, value)`. A
/// one-warp layout runs on two warps at once, each with its own `scratch[team]` and results.
class Harness {
 public:
  Harness(const Context& context, const DeviceHeader& header, const LinearLayout& layout, DType type,
          const std::string& body)
      : context_(context),
        layout_(layout),
        teams_(layout.getInDimSize("warp") == 1 ? 2 : 1),
        kernel_(context, sourceOf(header, layout, type, body, teams_)) {}

  static KernelSource sourceOf(const DeviceHeader& header, const LinearLayout& layout, DType type,
                               const std::string& body, int teams = 1) {
    constexpr std::string_view kCode = R"(
using T = xl::{0};
template <class To> __device__ To fromCell(xl::u64 cell) {{ return xl::bitCast<To>(static_cast<xl::Unsigned<sizeof(To)>>(cell)); }}
extern "C" __global__ void __launch_bounds__({1} * {2}) probe(const xl::u64* in, xl::u64* all, int count, int a, int b) {{
  [[maybe_unused]] constexpr int N = {3}, kTeams = {2};
  const int thread = threadIdx.x % {1}, team = threadIdx.x / {1};
  xl::u64* const out = all + team * count;
  const auto put = [=](int i, auto value) {{ out[i] = xl::bitCast<xl::Unsigned<sizeof(value)>>(value); }};
  T x[N];
  for (int i = 0; i < N; ++i) x[i] = fromCell<T>(in[thread * N + i]);
  {4}
}})";
    return {.name = "probe",
            .code = fmt::format(fmt::runtime(kCode), nameOf(type), threadsOf(layout), teams,
                                layout.getInDimSize("register"), body),
            .headers = {header.source()},
            .threads = threadsOf(layout) * teams};
  }

  static constexpr std::uint64_t kUnwritten = 0x5555555555555555;

  /// `tile` is row-major.
  Cells run(const Cells& tile, std::size_t count, int a = 0, int b = 0) const {
    Cells held;
    for (const int element : elementsOf(layout_)) held.push_back(tile[element]);
    Cells results(count * teams_, kUnwritten);
    const DeviceBuffer in(context_, DType::u64, {std::ssize(held)});
    const DeviceBuffer out(context_, DType::u64, {std::ssize(results)});
    in.upload(held.data());
    out.upload(results.data());
    kernel_(1, nullptr, in.as<std::uint64_t>(), out.as<std::uint64_t>(), static_cast<int>(count), a, b);
    out.download(results.data());
    RC_ASSERT(std::ranges::equal(std::span(results).first(count), std::span(results).last(count)));
    results.resize(count);
    return results;
  }

 private:
  Context context_;
  LinearLayout layout_;
  int teams_;
  CustomKernel<const std::uint64_t*, std::uint64_t*, int, int, int> kernel_;
};

class DeviceFunctions : public OnDevice {
 protected:
  DeviceHeader newHeader() const { return DeviceHeader(device().target()); }
  LinearLayout drawLayout(int maxRowBits) const {
    const LinearLayout layout = drawTileLayout({device().target().warpSize, maxRowBits, 0});
    RC_LOG() << layout << "\n";
    return layout;
  }
};

}  // namespace xorlane::test
