#include <nanobind/stl/variant.h>

#include "bindings.h"
#include "xorlane/encodings.h"

namespace xorlane::python {
namespace {

template <class Kind, class... Fields, class... Names>
nb::class_<Kind> bindEncoding(nb::module_& module, const char* name, const Names&... names) {
  return nb::class_<Kind>(module, name)
      .def(nb::init<Fields...>(), names...)
      .def(
          "to_linear_layout",
          [](const Kind& self, const Shape& shape) { return toLinearLayout(self, shape); }, "shape"_a);
}

}  // namespace

void bindEncodings(nb::module_& module) {
  using Size = std::uint64_t;
  const auto cga = "cga_layout"_a = CgaLayout();
  const auto transposed = "transposed"_a = false;
  const auto tiles = "tiles_per_warp"_a = Shape();
  bindEncoding<Blocked, Shape, Shape, Shape, DimOrder, CgaLayout>(
      module, "Blocked", "size_per_thread"_a, "threads_per_warp"_a, "warps_per_cta"_a, "order"_a, cga);
  bindEncoding<NvidiaMma, int, Shape, Shape, CgaLayout>(module, "NvidiaMma", "version"_a, "warps_per_cta"_a,
                                                        "instr_shape"_a = NvidiaMma().instrShape, cga);
  bindEncoding<AmdMfma, Shape, Shape, bool, Shape, int, CgaLayout>(
      module, "AmdMfma", "warps_per_cta"_a, "instr_shape"_a = AmdMfma().instrShape, transposed, tiles,
      "element_bit_width"_a = 32, cga);
  bindEncoding<AmdWmma, int, Shape, Shape, bool, Shape, CgaLayout>(
      module, "AmdWmma", "version"_a, "warps_per_cta"_a, "instr_shape"_a = AmdWmma().instrShape, transposed,
      tiles, cga);
  bindEncoding<DotOperand, int, decltype(DotOperand::parent), Size>(module, "DotOperand", "op_idx"_a,
                                                                    "parent"_a, "k_width"_a);
  bindEncoding<SwizzledShared, Size, Size, Size, DimOrder, CgaLayout>(
      module, "SwizzledShared", "vec"_a, "per_phase"_a, "max_phase"_a, "order"_a, cga);
  bindEncoding<NvmmaShared, int, int, bool, CgaLayout>(module, "NvmmaShared", "swizzle_bytes"_a,
                                                       "element_bit_width"_a, transposed, cga)
      .def_ro("swizzle_bytes", &NvmmaShared::swizzleBytes)
      .def_ro("transposed", &NvmmaShared::transposed);
  bindEncoding<Slice, int, Encoding>(module, "Slice", "dim"_a, "parent"_a);
}

}  // namespace xorlane::python
