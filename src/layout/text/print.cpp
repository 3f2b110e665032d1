// Writes a layout's bases in our own form, as JSON and as Triton's attribute.
#include <fmt/ranges.h>

#include "layout/analysis/distributed.h"
#include "layout/text/scanner.h"
#include "xorlane/layout_text.h"

namespace xorlane {
namespace {

std::string printSize(int bits) {
  return bits < LinearLayout::kMaxBits ? std::to_string(bit(bits)) : "18446744073709551616";
}

std::string printAttribute(std::string_view kind, const LinearLayout& layout, std::string_view operation) {
  if (!layout.isSurjective())
    fail("{}: the layout does not reach all of {}", operation, describe(layout.outs()));
  std::vector<std::string> ins;
  for (const auto& [name, bases] : withThreadDims(layout, operation).getBases())
    ins.push_back(fmt::format("{} = {}", name.str(), bases));
  return fmt::format("#ttg.{}<{{{}}}>", kind, fmt::join(ins, ", "));
}

}  // namespace

std::string toText(const LinearLayout& layout) {
  std::vector<std::string> ins;
  std::vector<std::string> outs;
  for (const auto& [name, bases] : layout.getBases())
    ins.push_back(fmt::format("{}: {}", quoted(name.str()), bases));
  for (const Dim& dim : layout.outs())
    outs.push_back(fmt::format("{}: {}", quoted(dim.name.str()), printSize(dim.bits)));
  return fmt::format("{{{}}} -> {{{}}}", fmt::join(ins, ", "), fmt::join(outs, ", "));
}

std::string toJson(const LinearLayout& layout) {
  std::vector<std::string> ins;
  std::vector<std::string> outs;
  for (const auto& [name, bases] : layout.getBases()) {
    std::string numbers = fmt::format("{}", bases);
    std::erase(numbers, ' ');
    ins.push_back(fmt::format("[{},{}]", quoted(name.str(), true), numbers));
  }
  for (const Dim& dim : layout.outs())
    outs.push_back(fmt::format("[{},{}]", quoted(dim.name.str(), true), printSize(dim.bits)));
  return fmt::format(R"({{"bases":[{}],"out":[{}]}})", fmt::join(ins, ","), fmt::join(outs, ","));
}

std::string toTritonLinear(const LinearLayout& layout) {
  for (const auto& [name, bases] : layout.getBases()) {
    for (const LinearLayout::Basis& basis : bases) {
      if (std::ssize(basis) - std::ranges::count(basis, 0) > 1) {
        fail("toTritonLinear: Triton's attribute cannot hold the basis {} of '{}', which spans out dims",
             basis, name.str());
      }
    }
  }
  return printAttribute("linear", layout, "toTritonLinear");
}

std::string toTritonGenericLinear(const LinearLayout& layout) {
  return printAttribute("generic_linear", layout, "toTritonGenericLinear");
}

}  // namespace xorlane
