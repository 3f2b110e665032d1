#include "bindings.h"
#include "xorlane/device_header.h"

namespace xorlane::python {
namespace {

using Name = const std::string&;
using Layout = const LinearLayout&;

DType dtypeNamed(Name name) {
  std::string names;
  for (int i = 0; i <= static_cast<int>(DType::u64); ++i) {
    if (nameOf(static_cast<DType>(i)) == name) return static_cast<DType>(i);
    names += (i > 0 ? ", " : "") + std::string(nameOf(static_cast<DType>(i)));
  }
  throw ArgumentError("the type is \"" + name + "\", but must be one of " + names);
}

Reduction reductionNamed(Name name) {
  const nb::object members = nb::type<Reduction>().attr("__members__");
  if (const nb::object found = members.attr("get")(name); !found.is_none()) return nb::cast<Reduction>(found);
  throw ArgumentError("the reduction is \"" + name + "\", but must be one of " +
                      nb::cast<std::string>(nb::str(", ").attr("join")(members)));
}

}  // namespace

void bindDeviceHeader(nb::module_& module) {
  using H = DeviceHeader;
  nb::class_<H> header(module, "DeviceHeader",
                       "Device functions for your own kernels. See docs/device-functions.md.");
  const auto onTile = [&](const char* name, auto function, const auto&... more) {
    header.def(name, function, "name"_a, "layout"_a, "dtype"_a, more...);
  };
  header
      .def(
          "__init__", [](H* self, Name target) { new (self) H(Target::parse(target)); }, "target"_a = "sm_90")
      .def("source", &H::source)
      .def("add_position", &H::addPosition, "name"_a, "layout"_a)
      .def(
          "add_convert",
          [](H& self, Name name, Layout from, Layout to, Name dtype,
             const std::optional<LinearLayout>& memory) {
            self.addConvert(name, from, to, dtypeNamed(dtype), {memory});
          },
          "name"_a, "source"_a, "destination"_a, "dtype"_a, nb::kw_only(), none("memory"));
  onTile("add_load", [](H& self, Name name, Layout layout, Name dtype) {
    self.addLoad(name, layout, dtypeNamed(dtype));
  });
  onTile("add_store", [](H& self, Name name, Layout layout, Name dtype) {
    self.addStore(name, layout, dtypeNamed(dtype));
  });
  onTile(
      "add_reduce",
      [](H& self, Name name, Layout layout, Name dtype, Name reduction, bool everywhere) {
        self.addReduce(name, layout, dtypeNamed(dtype), reductionNamed(reduction), {everywhere});
      },
      "reduction"_a, nb::kw_only(), "in_every_thread"_a = true);
  onTile(
      "add_custom_reduce",
      [](H& self, Name name, Layout layout, Name dtype, Name combine, Name identity, Name map, Name finish,
         Name accumulator, bool everywhere) {
        self.addReduce(name, layout, dtypeNamed(dtype),
                       {dtypeNamed(accumulator), map, combine, identity, finish}, {everywhere});
      },
      nb::kw_only(), "combine"_a, "identity"_a, "map"_a = "x", "finish"_a = "a", "accumulator"_a = "f32",
      "in_every_thread"_a = true);
  onTile(
      "add_softmax",
      [](H& self, Name name, Layout layout, Name dtype, bool log, Name maskedRows) {
        self.addSoftmax(name, layout, dtypeNamed(dtype), {log, maskedRowsNamed(maskedRows)});
      },
      nb::kw_only(), "log"_a = false, "masked_rows"_a = "nan");
  onTile(
      "add_topk",
      [](H& self, Name name, Layout layout, Name dtype, int mostK, bool largest, bool sorted,
         const std::optional<std::string>& value, int beginBit, std::optional<int> endBit) {
        self.addTopK(
            name, layout, dtypeNamed(dtype), mostK,
            {largest, sorted, value ? std::optional(dtypeNamed(*value)) : std::nullopt, beginBit, endBit});
      },
      "most_k"_a, nb::kw_only(), "largest"_a = true, "sorted"_a = true, none("value_dtype"),
      "begin_bit"_a = 0, none("end_bit"));
}

}  // namespace xorlane::python
