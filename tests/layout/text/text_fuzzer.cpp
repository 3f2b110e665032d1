// Any text gives a layout or an ArgumentError, and a layout survives being written in each form and read
// again.
#include <cstdlib>

#include "xorlane/layout_text.h"

namespace {

using namespace xorlane;

template <class Function>
auto unlessRefused(Function function) -> std::optional<decltype(function())> {
  try {
    return function();
  } catch (const ArgumentError&) {
    return std::nullopt;
  }
}

void checkRoundTrips(const LinearLayout& layout) {
  if (parseLayout(toText(layout)) != layout || parseLayout(toJson(layout)) != layout) std::abort();
  if (const auto cute = unlessRefused([&] { return toCute(layout); })) {
    if (!std::ranges::equal(parseLayout(*cute).flatBases(), layout.flatBases())) std::abort();
  }
  if (const auto linear = unlessRefused([&] { return toTritonLinear(layout); })) {
    if (parseLayout(*linear).getTotalOutDimSizeLog2() != layout.getTotalOutDimSizeLog2()) std::abort();
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  for (const std::optional<Shape>& shape : {std::optional<Shape>(), std::optional(Shape{16, 64})}) {
    if (const auto layout = unlessRefused([&] { return parseLayout(text, shape); })) checkRoundTrips(*layout);
  }
  return 0;
}
