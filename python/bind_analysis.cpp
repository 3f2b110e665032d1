#include "bindings.h"
#include "xorlane/lint.h"

namespace xorlane::python {
namespace {

/// Binds a result struct as a class with these read-only fields, and a repr that shows them.
template <class Record, class... Fields>
nb::class_<Record> bindRecord(nb::module_& module, const char* name,
                              std::pair<const char*, Fields Record::*>... fields) {
  nb::class_<Record> record(module, name);
  (record.def_ro(fields.first, fields.second), ...);
  record.def("__repr__", [=](const Record& self) {
    nb::list parts;
    (parts.append(nb::str("{}={!r}").format(fields.first, self.*fields.second)), ...);
    return nb::str("{}({})").format(name, nb::str(", ").attr("join")(parts));
  });
  return record;
}

Direction directionOf(bool write) { return write ? Direction::write : Direction::read; }

void bindSharedMemory(nb::module_& module) {
  using std::pair;
  nb::enum_<Instruction>(module, "Instruction")
      .value("plain", Instruction::plain)
      .value("matrix", Instruction::matrix)
      .value("transposed_matrix", Instruction::transposedMatrix);
  bindRecord(module, "SharedAccess", pair("instruction", &SharedAccess::instruction),
             pair("addresses", &SharedAccess::addresses), pair("conflicts", &SharedAccess::conflicts));
  bindRecord(module, "Suggestion", pair("encoding", &Suggestion::encoding),
             pair("accesses", &Suggestion::accesses), pair("wavefronts", &Suggestion::wavefronts),
             pair("triton", &Suggestion::triton), pair("nvmma", &Suggestion::nvmma),
             pair("cute", &Suggestion::cute));
  module.def("tma_swizzle", tmaSwizzle, "memory"_a, "element_bits"_a)
      .def(
          "cheapest_access",
          [](const LinearLayout& toOffsets, int bits, std::string_view name, bool write) {
            return cheapestAccess(toOffsets, bits, Target::parse(name), directionOf(write));
          },
          "to_offsets"_a, "element_bits"_a, "target"_a = "sm_90", nb::kw_only(), "write"_a = false)
      .def(
          "suggest_swizzle",
          [](const std::vector<LinearLayout>& reads, const std::vector<LinearLayout>& writes,
             const DimOrder& order, int bits, std::string_view name) {
            std::vector<SharedUse> uses;
            uses.reserve(reads.size() + writes.size());
            for (const LinearLayout& layout : reads) uses.push_back({layout, Direction::read});
            for (const LinearLayout& layout : writes) uses.push_back({layout, Direction::write});
            return suggestSwizzle(uses, order, bits, Target::parse(name));
          },
          "reads"_a, "writes"_a, "order"_a, "element_bits"_a, "target"_a = "sm_90");
}

void bindLint(nb::module_& module) {
  using std::pair;
  bindRecord(module, "Finding", pair("line", &Finding::line), pair("op", &Finding::op),
             pair("source", &Finding::source), pair("shape", &Finding::shape),
             pair("element_bits", &Finding::elementBits), pair("cost", &Finding::cost),
             pair("conversion", &Finding::conversion), pair("coalescing", &Finding::global),
             pair("shared", &Finding::shared), pair("tma", &Finding::tma),
             pair("suggestion", &Finding::suggestion), pair("layouts", &Finding::layouts))
      .def_prop_ro("target", [](const Finding& self) { return self.target.name; })
      .def_prop_ro("unit", [](const Finding& self) { return nameOf(self.unit); });
  nb::class_<Lint>(module, "Lint")
      .def_prop_ro("target", [](const Lint& self) { return self.target.name; })
      .def_ro("findings", &Lint::findings)
      .def_ro("layouts", &Lint::layouts)
      .def_ro("unread", &Lint::unread)
      .def("to_text", reportAsText)
      .def("to_json", reportAsJson)
      .def("to_html", reportAsHtml, "title"_a = "xorlane lint");
  module.def(
      "lint",
      [](std::string_view dump, const std::optional<std::string>& name) {
        return lint(dump, name ? std::optional(Target::parse(*name)) : std::nullopt);
      },
      "dump"_a, none("target"), "What each op that moves data in a Triton dump costs. See docs/lint.md.");
}

}  // namespace

void bindAnalysis(nb::module_& module) {
  using std::pair;
  using Layout = const LinearLayout&;
  nb::enum_<Conversion::Method>(module, "ConversionMethod")
      .value("renaming", Conversion::Method::renaming)
      .value("shuffles", Conversion::Method::shuffles)
      .value("shared_memory", Conversion::Method::sharedMemory);
  bindRecord(module, "Vectorisation", pair("elements", &Vectorisation::elements),
             pair("register_order", &Vectorisation::registerOrder));
  bindRecord(module, "Coalescing", pair("elements", &Coalescing::elements),
             pair("sectors", &Coalescing::sectors), pair("lines", &Coalescing::lines),
             pair("efficiency", &Coalescing::efficiency));
  bindRecord(module, "BankConflicts", pair("elements", &BankConflicts::elements),
             pair("phases", &BankConflicts::phases), pair("ways", &BankConflicts::ways),
             pair("wavefronts", &BankConflicts::wavefronts));
  bindRecord(module, "Swizzle", pair("memory", &Swizzle::memory), pair("write", &Swizzle::write),
             pair("read", &Swizzle::read));
  bindRecord(module, "Shuffles", pair("send", &Shuffles::send), pair("receive", &Shuffles::receive),
             pair("gather", &Shuffles::gather), pair("packed", &Shuffles::packed));
  bindRecord(module, "Conversion", pair("method", &Conversion::method), pair("holders", &Conversion::holders),
             pair("shuffles", &Conversion::shuffles), pair("swizzle", &Conversion::swizzle),
             pair("crosses_blocks", &Conversion::crossesBlocks), pair("cost", &Conversion::cost));

  const auto target = "target"_a = "sm_90";
  module.def("largest_vectorisation", largestVectorisation, "to_offsets"_a, "element_bits"_a)
      .def("row_major_offsets", rowMajorOffsets, "layout"_a)
      .def("offsets_in", offsetsIn, "layout"_a, "memory"_a)
      .def("buffer_bytes", bufferBytes, "swizzle"_a, "element_bits"_a)
      .def("reasons_for_shared_memory", reasonsForSharedMemory, "source"_a, "destination"_a, "conversion"_a)
      .def("coalescing", coalescing, "to_offsets"_a, "element_bits"_a, nb::kw_only(), "access_bits"_a = 0)
      .def(
          "bank_conflicts",
          [](Layout toOffsets, int bits, std::string_view name, bool write, int accessBits,
             const Shape& steps) {
            const Target gpu = Target::parse(name);
            return steps.empty()
                       ? bankConflicts(toOffsets, bits, gpu, directionOf(write), accessBits)
                       : paddedBankConflicts(toOffsets, steps, bits, gpu, directionOf(write), accessBits);
          },
          "to_offsets"_a, "element_bits"_a, target, nb::kw_only(), "write"_a = false, "access_bits"_a = 0,
          "steps"_a = Shape())
      .def(
          "optimal_swizzle",
          [](Layout from, Layout to, int bits, std::string_view name) {
            return optimalSwizzle(from, to, bits, Target::parse(name));
          },
          "source"_a, "destination"_a, "element_bits"_a, target)
      .def(
          "cheapest_conversion",
          [](Layout from, Layout to, int bits, std::string_view name) {
            return cheapestConversion(from, to, bits, Target::parse(name));
          },
          "source"_a, "destination"_a, "element_bits"_a, target);
  bindSharedMemory(module);
  bindLint(module);
}

}  // namespace xorlane::python
