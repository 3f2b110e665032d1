#include <nanobind/stl/map.h>

#include "bindings.h"
#include "xorlane/layout_text.h"
#include "xorlane/pictures.h"
#include "xorlane/subspace.h"

namespace xorlane::python {
namespace {

using L = LinearLayout;

/// Converts to nested lists, in the same form as the layout's JSON.
template <class Pairs>
nb::list asLists(const Pairs& pairs) {
  nb::list lists;
  for (const auto& pair : pairs) lists.append(nb::list(nb::cast(pair)));
  return lists;
}

nb::dict asDict(const L::DimValues& values) {
  nb::dict dict;
  for (const auto& [name, value] : values) dict[nb::cast(name)] = value;
  return dict;
}

void bindAlgebra(nb::module_& module, nb::class_<L>& layout) {
  layout
      .def(nb::init<const L::Bases&, const L::DimValues&>(), "bases"_a = L::Bases(), "out"_a = L::DimValues())
      .def_static("from_bases", L::fromBases, "bases"_a, "out_names"_a)
      .def(
          "__mul__", [](const L& a, const L& b) { return a * b; }, nb::is_operator())
      .def(
          "apply", [](const L& self, const L::DimValues& input) { return asLists(self.apply(input)); },
          "input"_a)
      .def(
          "apply",
          [](const L& self, const std::map<std::string, std::uint64_t>& input) {
            return asDict(self.apply({input.begin(), input.end()}));
          },
          "input"_a, "A dict gives a dict, and pairs give pairs.")
      .def("apply_flat", &L::applyFlat, "input"_a)
      .def("compose", &L::compose, "outer"_a, "x -> outer(self(x))")
      .def("invert_and_compose", &L::invertAndCompose, "other"_a,
           "Finds where `other` keeps each element that this layout holds: the C with other(C(x)) = self(x).")
      .def("invert", &L::invert)
      .def("pseudoinvert", &L::pseudoinvert)
      .def("quotient", &L::quotient, "dims"_a)
      .def("kernel", kernel)
      .def("image", image);
  module.def("identity_1d", identity1D, "size"_a, "in_dim"_a, "out_dim"_a)
      .def("strided_1d", strided1D, "size"_a, "stride"_a, "in_dim"_a, "out_dim"_a)
      .def("zeros_1d", zeros1D, "size"_a, "in_dim"_a, "out_dim"_a, "out_size"_a = 1)
      .def("divide_left", divideLeft, "dividend"_a, "divisor"_a,
           "Returns the layout C with divisor * C = dividend, or None if there is none.")
      .def("divide_right", divideRight, "dividend"_a, "divisor"_a,
           "Returns the layout C with C * divisor = dividend, or None if there is none.")
      .def("register_order_for_divide", registerOrderForDivide, "layout"_a, "tile"_a, "left"_a = true);
}

void bindQueries(nb::class_<L>& layout) {
  layout.def_prop_ro("bases", [](const L& self) { return asLists(self.getBases()); })
      .def_prop_ro("in_dims", [](const L& self) { return asLists(self.getInDims()); })
      .def_prop_ro("out_dims", [](const L& self) { return asLists(self.getOutDims()); })
      .def("get_basis", nb::overload_cast<DimName, int>(&L::getBasis, nb::const_), "in_dim"_a, "position"_a)
      .def("get_in_dim_names", &L::getInDimNames)
      .def("get_out_dim_names", &L::getOutDimNames)
      .def("get_in_dim_size", &L::getInDimSize, "name"_a)
      .def("get_out_dim_size", &L::getOutDimSize, "name"_a)
      .def("get_in_dim_size_log2", &L::getInDimSizeLog2, "name"_a)
      .def("get_out_dim_size_log2", &L::getOutDimSizeLog2, "name"_a)
      .def("get_total_in_dim_size", &L::getTotalInDimSize)
      .def("get_total_out_dim_size", &L::getTotalOutDimSize)
      .def("has_in_dim", &L::hasInDim, "name"_a)
      .def("has_out_dim", &L::hasOutDim, "name"_a)
      .def("is_surjective", &L::isSurjective)
      .def("is_injective", &L::isInjective)
      .def("is_invertible", &L::isInvertible)
      .def("is_trivial_over", &L::isTrivialOver, "dims"_a)
      .def("sublayout_is_zero", &L::sublayoutIsZero, "ins"_a, "outs"_a)
      .def("get_free_variable_masks", [](const L& self) { return asLists(self.getFreeVariableMasks()); })
      .def("get_num_consecutive_in_out", &L::getNumConsecutiveInOut)
      .def("is_same_map", &L::isSameMap, "other"_a)
      .def("equal_ignoring_out_dim_sizes", &L::equalIgnoringOutDimSizes, "other"_a)
      .def("__eq__", &L::operator==, nb::is_operator())
      .def("__hash__", [](const L& self) { return static_cast<Py_ssize_t>(self.hash()); });
}

void bindRearranging(nb::class_<L>& layout) {
  layout.def("transpose_ins", &L::transposeIns, "order"_a)
      .def("transpose_outs", &L::transposeOuts, "order"_a)
      .def("reshape_ins", &L::reshapeIns, "sizes"_a)
      .def("reshape_outs", &L::reshapeOuts, "sizes"_a)
      .def("flatten_ins", &L::flattenIns)
      .def("flatten_outs", &L::flattenOuts)
      .def("sublayout", &L::sublayout, "ins"_a, "outs"_a)
      .def("resize_in_dim", &L::resizeInDim, "name"_a, "size"_a)
      .def("resize_out_dim", &L::resizeOutDim, "name"_a, "size"_a)
      .def("remove_zero_bases_along_dim", &L::removeZeroBasesAlongDim, "name"_a)
      .def("permute_bases", &L::permuteBases, "name"_a, "order"_a)
      .def("concat_ins", &L::concatIns, "other"_a)
      .def("concat_outs", &L::concatOuts, "other"_a)
      .def("squeeze_in", &L::squeezeIn, "name"_a)
      .def("squeeze_out", &L::squeezeOut, "name"_a)
      .def("rename_in_dim", &L::renameInDim, "old"_a, "new"_a)
      .def("rename_out_dim", &L::renameOutDim, "old"_a, "new"_a);
}

View viewNamed(std::string_view name) {
  if (name != "elements" && name != "threads" && name != "banks") {
    throw ArgumentError(R"(the view is "elements", "threads" or "banks", not ")" + std::string(name) + "\"");
  }
  return name == "elements" ? View::elements : name == "threads" ? View::threads : View::banks;
}

void bindText(nb::module_& module, nb::class_<L>& layout) {
  module.def("parse_layout", parseLayout, "text"_a, none("shape"),
             "Reads any of the forms of docs/layout-formats.md.");
  nb::class_<ReadLayout>(module, "ReadLayout")
      .def_ro("layout", &ReadLayout::layout)
      .def_ro("element_bits", &ReadLayout::elementBits)
      .def_ro("pointee_bits", &ReadLayout::pointeeBits)
      .def_ro("steps", &ReadLayout::steps);
  module.def(
      "read_layout",
      [](std::string_view text, const std::optional<Shape>& shape, bool ifNeeded, std::string_view target,
         int bits) { return readLayout(text, {shape, ifNeeded, Target::parse(target).warpSize, bits}); },
      "text"_a, none("shape"), nb::kw_only(), "shape_if_needed"_a = false, "target"_a = "sm_90",
      "swizzle_element_bits"_a = 0, "As parse_layout, but it also returns the element size and any padding.");
  layout.def("to_text", toText)
      .def("to_json", toJson)
      .def("to_triton_generic_linear", toTritonGenericLinear)
      .def("to_triton_linear", toTritonLinear)
      .def("to_cute", toCute)
      .def("__str__", &L::toString)
      .def("__repr__", [](const L& self) { return nb::str("parse_layout({!r})").format(toText(self)); })
      .def("__getstate__", toText)
      .def("__setstate__", [](L* self, std::string_view text) { new (self) L(parseLayout(text)); })
      // A notebook falls back to text for a layout that is too large to draw.
      .def("_repr_svg_", [](const L& self) {
        constexpr int kMostBits = 14;
        return self.getTotalOutDimSizeLog2() <= kMostBits ? std::optional(drawSvg(self)) : std::nullopt;
      });
  for (const auto& [name, draw] : {std::pair("draw_table", &drawTable), std::pair("draw_svg", &drawSvg)}) {
    layout.def(
        name,
        [draw = draw](const L& self, std::string_view view, int width, int elementBits,
                      std::string_view target, bool write, int accessBits) {
          return draw(self, {viewNamed(view), width, elementBits, Target::parse(target),
                             write ? Direction::write : Direction::read, accessBits});
        },
        "view"_a = "elements", nb::kw_only(), "width"_a = 120, "element_bits"_a = 32, "target"_a = "sm_90",
        "write"_a = false, "access_bits"_a = 0);
  }
}

}  // namespace

void bindLayout(nb::module_& module) {
  nb::class_<Subspace>(module, "Subspace", "The set of all xors of some integers of up to 64 bits.")
      .def(nb::init<const std::vector<std::uint64_t>&>(), "vectors"_a = std::vector<std::uint64_t>())
      .def_prop_ro("dimension", &Subspace::dimension)
      .def_prop_ro("basis", &Subspace::reducedBasis)
      .def("__contains__", &Subspace::contains)
      .def(
          "__add__", [](const Subspace& a, const Subspace& b) { return a + b; }, nb::is_operator())
      .def("__and__", intersection, nb::is_operator())
      .def("__eq__", &Subspace::operator==, nb::is_operator())
      .def("__repr__",
           [](const Subspace& self) { return nb::str("Subspace({})").format(self.reducedBasis()); });

  nb::class_<L> layout(module, "LinearLayout", "A linear map over F2 between named dims.");
  bindAlgebra(module, layout);
  bindQueries(layout);
  bindRearranging(layout);
  bindText(module, layout);
}

}  // namespace xorlane::python
