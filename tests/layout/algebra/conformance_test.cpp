// Holds the algebra to answers that Triton 3.6.0 computed, and to the inputs on which Triton aborts.
// XORLANE_VECTORS names a file of operations or encodings to check in place of the project's own.
#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>

#include "layout/bits.h"
#include "xorlane/conversion.h"
#include "xorlane/layout_text.h"

namespace xorlane {

using Json = nlohmann::json;

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage): the JSON library finds these by
// name.
void from_json(const Json& json, DimName& name) { name = json.get<std::string>(); }
void to_json(Json& json, const DimName& name) { json = name.str(); }
void from_json(const Json& json, LinearLayout& layout) { layout = parseLayout(json.dump()); }
void to_json(Json& json, const LinearLayout& layout) { json = Json::parse(toJson(layout)); }
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)

namespace {

using Operation = std::function<Json(const Json& arguments)>;

template <class T>
Json asJson(const T& value) {
  return value;
}
Json asJson(const std::optional<LinearLayout>& value) { return value ? Json(*value) : Json(); }

/// Calls `function` with each JSON argument converted to its type in `Parameters`.
template <class... Parameters, class Function>
Operation taking(Function function) {
  return [function](const Json& arguments) {
    return asJson(std::apply(function, arguments.get<std::tuple<Parameters...>>()));
  };
}

const std::map<std::string, Operation>& operations() {
  using L = LinearLayout;
  using Names = std::vector<DimName>;
  static const std::map<std::string, Operation> table{
      {"identity1D", taking<Word, DimName, DimName>(identity1D)},
      {"strided1D", taking<Word, Word, DimName, DimName>(strided1D)},
      {"zeros1D", taking<Word, DimName, DimName, Word>(zeros1D)},
      {"fromBases", taking<L::Bases, Names>(L::fromBases)},
      {"equal", taking<L, L>(std::equal_to<>())},
      {"product", taking<L, L>(std::multiplies<>())},
      {"divideLeft", taking<L, L>(divideLeft)},
      {"divideRight", taking<L, L>(divideRight)},
      {"apply", taking<L, L::DimValues>(&L::apply)},
      {"compose", taking<L, L>(&L::compose)},
      {"invert", taking<L>(&L::invert)},
      {"pseudoinvert", taking<L>(&L::pseudoinvert)},
      {"invertAndCompose", taking<L, L>(&L::invertAndCompose)},
      {"isSurjective", taking<L>(&L::isSurjective)},
      {"isInjective", taking<L>(&L::isInjective)},
      {"isInvertible", taking<L>(&L::isInvertible)},
      {"transposeIns", taking<L, Names>(&L::transposeIns)},
      {"transposeOuts", taking<L, Names>(&L::transposeOuts)},
      {"reshapeIns", taking<L, L::DimValues>(&L::reshapeIns)},
      {"reshapeOuts", taking<L, L::DimValues>(&L::reshapeOuts)},
      {"sublayout", taking<L, Names, Names>(&L::sublayout)},
      {"sublayoutIsZero", taking<L, Names, Names>(&L::sublayoutIsZero)},
      {"isTrivialOver", taking<L, Names>(&L::isTrivialOver)},
      {"quotient", taking<L, Names>(&L::quotient)},
      {"resizeInDim", taking<L, DimName, Word>(&L::resizeInDim)},
      {"removeZeroBasesAlongDim", taking<L, DimName>(&L::removeZeroBasesAlongDim)},
      {"getNumConsecutiveInOut", taking<L>(&L::getNumConsecutiveInOut)},
      {"getFreeVariableMasks", taking<L>(&L::getFreeVariableMasks)},
      {"largestVectorisation", taking<L, int>([](const L& layout, int bits) {
         const Vectorisation found = largestVectorisation(layout, bits);
         return Json{{"elems", found.elements}, {"registerOrder", found.registerOrder}};
       })},
      {"bankConflictsMemDesc", taking<L, L, int>([](const L& threads, const L& memory, int bits) {
         return bankConflicts(threads.invertAndCompose(memory), bits, Target::parse("sm_90")).ways - 1;
       })},
      {"toString", taking<L>(&L::toString)},
  };
  return table;
}

Encoding encodingOf(const Json& json) {
  const std::string kind = json["kind"];
  const Json& p = json["params"];
  const CgaLayout cga = p.value("cgaLayout", CgaLayout());
  if (kind == "blocked")
    return Blocked{p["sizePerThread"], p["threadsPerWarp"], p["warpsPerCTA"], p["order"], cga};
  if (kind == "slice") return Slice(p["dim"], encodingOf(p["parent"]));
  if (kind == "nvidia_mma") return NvidiaMma{p["version"], p["warpsPerCTA"], p["instrShape"], cga};
  if (kind == "amd_mfma")
    return AmdMfma{p["warpsPerCTA"],  p["instrShape"],      p["transposed"],
                   p["tilesPerWarp"], p["elementBitWidth"], cga};
  if (kind == "amd_wmma")
    return AmdWmma{p["version"], p["warpsPerCTA"], p["instrShape"], p["transposed"], p["tilesPerWarp"], cga};
  if (kind == "swizzled_shared")
    return SwizzledShared{p["vec"], p["perPhase"], p["maxPhase"], p["order"], cga};
  if (kind == "nvmma_shared")
    return NvmmaShared{p["swizzleBytes"], p["elementBitWidth"], p["transposed"], cga};
  EXPECT_EQ(kind, "dot_operand");
  DotOperand dot{.opIdx = p["opIdx"], .kWidth = p["kWidth"]};
  std::visit(
      [&](const auto& parent) {
        if constexpr (requires { dot.parent = parent; }) dot.parent = parent;
      },
      encodingOf(p["parent"]));
  return dot;
}

/// Triton's swizzle is one of many optimal ones, so ours need not have the same bases.
void expectAsGoodASwizzle(const Json& arguments, const Json& result) {
  const Swizzle ours = optimalSwizzle(arguments[0], arguments[1], arguments[2], Target::parse("sm_90"));
  EXPECT_TRUE(ours.memory.isInvertible());
  EXPECT_GE(ours.memory.getInDimSize("vector"), result["smem"].get<LinearLayout>().getInDimSize("vector"));
  EXPECT_LE(ours.read.ways - 1, result["readConflicts"].get<int>());
  EXPECT_LE(ours.write.ways - 1, result["writeConflicts"].get<int>());
}

void expectConforms(const Json& vector) {
  SCOPED_TRACE(vector.dump());
  const std::string name = vector["op"];
  if (name == "optimalSwizzlingLdSt") {
    expectAsGoodASwizzle(vector["args"], vector["result"]);
  } else if (name == "encoding") {
    EXPECT_EQ(Json(toLinearLayout(encodingOf(vector), vector["shape"])), vector["result"]);
  } else {
    ASSERT_TRUE(operations().contains(name));
    EXPECT_EQ(operations().at(name)(vector["args"]), vector["result"]);
  }
}

std::vector<Json> readCases(const std::string& path) {
  std::ifstream file(path);
  std::vector<Json> cases;
  while (file >> std::ws && file.peek() != EOF) file >> cases.emplace_back();
  EXPECT_FALSE(cases.empty()) << path << " has no cases";
  return cases;
}

TEST(Conformance, GivesTritonsAnswers) {
  const char* given = std::getenv("XORLANE_VECTORS");
  using Paths = std::vector<std::string>;
  for (const std::string& path :
       given != nullptr ? Paths{given}
                        : Paths{XORLANE_TEST_DATA "/vectors.jsonl", XORLANE_TEST_DATA "/encodings.jsonl"}) {
    for (const Json& vector : readCases(path)) EXPECT_NO_THROW(expectConforms(vector)) << vector;
  }
}

TEST(Conformance, AnswersWhereTritonAborts) {
  for (const Json& vector : readCases(XORLANE_TEST_DATA "/aborts.jsonl")) {
    SCOPED_TRACE(vector.dump());
    const std::string name = vector["op"];
    const auto a = vector["args"].front().get<LinearLayout>();
    const auto b = vector["args"].back().get<LinearLayout>();
    if (name == "pseudoinvert") {
      EXPECT_FALSE(a.isSurjective());
      EXPECT_THROW(a.pseudoinvert(), ArgumentError);
    } else if (name == "invertAndCompose") {
      EXPECT_TRUE(a.isSameMap(a.invertAndCompose(b).compose(b)));
    } else if (const auto quotient = name == "divideLeft" ? divideLeft(a, b) : divideRight(a, b)) {
      EXPECT_TRUE(a.isSameMap(name == "divideLeft" ? b * *quotient : *quotient * b));
    } else {
      EXPECT_EQ(name, "divideRight") << "Triton found this left quotient, and died checking its dim order";
    }
  }
}

}  // namespace
}  // namespace xorlane
