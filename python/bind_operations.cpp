// Binds Operations, their specs, Variants and BoundCalls.
#include "bound_call.h"
#include "codegen/definition.h"
#include "exit_gate.h"
#include "jit/call/shapes.h"
#include "xorlane/products.h"
#include "xorlane/scores.h"
#include "xorlane/segments.h"

namespace xorlane::python {
namespace {

using Name = const std::string&;
using Names = const std::vector<std::string>&;

void bindSpecs(nb::module_& module) {
  nb::enum_<Per>(module, "Per")
      .value("element", Per::element)
      .value("row", Per::row)
      .value("column", Per::column)
      .value("group", Per::group)
      .value("diagonal", Per::diagonal)
      .value("place", Per::place)
      .value("table", Per::table)
      .value("lookup", Per::lookup);
  nb::enum_<SpecialShape>(module, "SpecialShape")
      .value("none", SpecialShape::none)
      .value("bitmask", SpecialShape::bitmask)
      .value("sequence", SpecialShape::sequence)
      .value("by_key", SpecialShape::byKey)
      .value("offsets", SpecialShape::offsets)
      .value("table", SpecialShape::table)
      .value("list", SpecialShape::list)
      .value("vector", SpecialShape::vector);
  nb::enum_<Types>(module, "Types")
      .value("floats", Types::floats)
      .value("integers", Types::integers)
      .value("indices", Types::indices)
      .value("masks", Types::masks)
      .value("any", Types::any)
      .value("same", Types::same)
      .value("same_kind", Types::sameKind)
      .value("column_index", Types::columnIndex)
      .value("f32", Types::f32)
      .value("floats8", Types::floats8)
      .value("e2m1x2", Types::e2m1x2)
      .value("bitmask", Types::bitmask);
  nb::class_<Operand>(module, "Operand")
      .def(
          "__init__",
          [](Operand* self, Name name, Per per, bool written, bool isFloat, bool isPacked, bool broadcasts,
             Names inPlaceOf) {
            new (self) Operand{{.name = name,
                                .per = per,
                                .types = isPacked  ? Types::e2m1x2
                                         : isFloat ? Types::floats
                                                   : Types::any,
                                .written = written,
                                .broadcasts = broadcasts,
                                .inPlaceOf = inPlaceOf}};
          },
          "name"_a, "per"_a, nb::kw_only(), "written"_a = false, "is_float"_a = false, "is_packed"_a = false,
          "broadcasts"_a = false, "in_place_of"_a = nb::tuple())
      .def_ro("name", &Operand::name)
      .def_ro("per", &Operand::per)
      .def_ro("types", &Operand::types)
      .def_ro("broadcasts", &Operand::broadcasts)
      .def_ro("special", &Operand::special)
      .def_ro("lacks_last_step", &Operand::lacksLastStep)
      .def(
          "lead_dims",
          [](const Operand& operand, int rank, int leadRank, const std::vector<int>& axes) {
            const Axes dims = leadDimsOf(operand, rank, leadRank,
                                         reducedDims(operand.name, Axes(axes.begin(), axes.end()), leadRank));
            return std::vector(dims.begin(), dims.end());
          },
          "rank"_a, "lead_rank"_a, "axes"_a);

  nb::class_<Operation>(module, "Operation")
      .def(
          "__init__",
          [](Operation* self, Name name, const std::vector<Operand>& operands, Names numbers, Name code,
             int stages, int stateSize, int groupSize, Names wholeNumbers, int partnerGroupSize,
             bool usesRowIndex, const std::tuple<int, int, int>& cost, const std::tuple<int, int>& scans) {
            OperationSpec spec{.name = name,
                               .operands = std::vector<OperandSpec>(operands.begin(), operands.end()),
                               .code = code,
                               .function = "rowBody",
                               .stages = stages,
                               .stateSize = stateSize,
                               .usesRowIndex = usesRowIndex,
                               .cost = {std::get<0>(cost), std::get<1>(cost), std::get<2>(cost)},
                               .scans = {std::get<0>(scans), std::get<1>(scans)}};
            for (Name number : numbers) {
              const bool isWhole = std::ranges::count(wholeNumbers, number) > 0;
              spec.numbers.push_back({.name = number, .range = isWhole ? Range::whole : Range::any});
            }
            const auto constant = [&](const char* called, int size) -> std::string {
              if (size > 0) spec.constants.push_back({called, size, size, size});
              return size > 0 ? called : "";
            };
            spec.groupSize = constant("groupSize", groupSize);
            spec.partnerGroupSize = constant("partnerGroupSize", partnerGroupSize);
            new (self) Operation(std::move(spec));
          },
          "name"_a, "operands"_a, "numbers"_a, "code"_a, "stages"_a, "state_size"_a, "group_size"_a,
          nb::kw_only(), "whole_numbers"_a = nb::tuple(), "partner_group_size"_a = 0,
          "uses_row_index"_a = false, "cost"_a = std::tuple(0, 0, 0), "scans"_a = std::tuple(0, 0))
      .def_prop_ro("uses_row_index", [](const Operation& operation) { return operation.spec().usesRowIndex; })
      .def_prop_ro("name", [](const Operation& operation) { return operation.spec().name; })
      .def_prop_ro("gather", [](const Operation& operation) { return operation.spec().gather; })
      .def_prop_ro("operands", [](const Operation& operation) { return operation.definition().operands; });
  module.def("built_in", builtInOperation, nb::rv_policy::copy);
  module.def("of_products", ofProducts);
  module.def("of_segments", ofSegments);
  module.def("custom_reduction", [](int code, Name map, Name combine, Name identity, Name finish) {
    const auto type = static_cast<DType>(code);
    const DType accumulator = sizeOf(type) >= 4 ? type : isFloat(type) ? DType::f32 : DType::i32;
    return operationOf({accumulator, map, combine, identity, finish});
  });
}

void bindCalls(nb::module_& module) {
  nb::class_<Variant>(module, "Variant")
      .def("__init__",
           [](Variant* self, const Operation& operation,
              const std::vector<std::tuple<std::string, int, bool, bool>>& inputs,
              const std::vector<std::pair<std::string, double>>& constants, const nb::list& results,
              int groupSize, bool keepsDims, bool batchInvariant, const nb::callable& reword) {
             Variant variant{operation, {}, constants, {}, groupSize, keepsDims, batchInvariant, reword};
             for (const auto& [name, slot, isReciprocal, isWhole] : inputs) {
               const int operand = operation.definition().operandNamed(name);
               const int number = operation.definition().numberNamed(name);
               const bool isExact = number >= 0 && operation.spec().numbers[number].range == Range::whole;
               const bool isRounded = isWhole && !operation.definition().kernels;
               if (operand >= 0 && operation.spec().operands[operand].per == Per::place)
                 variant.placesSlot = slot;
               if (operand >= 0 && operand == operation.definition().gather) variant.gatherSlot = slot;
               if (operand >= 0 && operand == operation.definition().segments) variant.isRagged = true;
               if (name == "draftTokens") variant.draftsSlot = slot;
               if (operand >= 0 && operand == operation.definition().productKeys) variant.keysSlot = slot;
               if (operand >= 0 && operand == operation.definition().segmentOffsets)
                 variant.offsetsSlot = slot;
               variant.inputs.push_back({name, slot, isReciprocal, isRounded, isExact});
             }
             for (const nb::handle result : results) {
               variant.results.push_back(
                   {operation.definition().operandNamed(nb::cast<std::string_view>(result[0])), result[1],
                    nb::cast<int>(result[2])});
             }
             new (self) Variant(std::move(variant));
           });
  nb::class_<BoundCall>(module, "BoundCall")
      .def(nb::init<std::size_t>())
      .def("check", &BoundCall::check)
      .def("plan", &BoundCall::plan, nb::call_guard<ExitGate>())
      .def("scratch_bytes", &BoundCall::scratchBytes, nb::call_guard<ExitGate>());
}

}  // namespace

void bindOperations(nb::module_& module) {
  bindSpecs(module);
  bindCalls(module);
  nb::enum_<Reduction>(module, "Reduction")
      .value("sum", Reduction::sum)
      .value("prod", Reduction::product)
      .value("sum_of_squares", Reduction::sumOfSquares)
      .value("mean", Reduction::mean)
      .value("var", Reduction::variance)
      .value("logsumexp", Reduction::logSumExp)
      .value("max", Reduction::max)
      .value("min", Reduction::min)
      .value("argmax", Reduction::argmax)
      .value("argmin", Reduction::argmin);
  nb::enum_<Scores>(module, "Scores")
      .value("raw", Scores::raw)
      .value("log_probability", Scores::logProbability)
      .value("softmax", Scores::softmax)
      .value("sigmoid", Scores::sigmoid)
      .value("sqrt_softplus", Scores::sqrtSoftplus);
}

}  // namespace xorlane::python
