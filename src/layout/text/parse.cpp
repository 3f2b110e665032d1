// Reads a layout in any supported form, which it recognises from the first tokens.
#include <fmt/ranges.h>

#include "layout/encodings/tile_builder.h"
#include "layout/text/cute.h"
#include "layout/text/fields.h"
#include "layout/text/triton.h"
#include "layout/text/unwrap.h"

namespace xorlane {
namespace {

using Basis = LinearLayout::Basis;
using Bases = LinearLayout::Bases;
constexpr int kMaxDims = LinearLayout::kMaxDims;

LinearLayout readOwn(Scanner& scanner) {
  Bases bases;
  DimList outs;
  scanner.list("{", "}", kMaxDims, [&] {
    const std::string name = scanner.name();
    scanner.expect(":");
    bases.emplace_back(name, readBases(scanner));
  });
  scanner.expect("->");
  scanner.list("{", "}", kMaxDims, [&] {
    const std::string name = scanner.name();
    scanner.expect(":");
    outs.push_back({name, scanner.sizeBits()});
  });
  return fromBasesAndBits(bases, outs);
}

LinearLayout readJson(Scanner& scanner) {
  Bases bases;
  DimList outs;
  const auto pairs = [&](auto add) {
    return [&scanner, add] {
      scanner.list("[", "]", kMaxDims, [&] {
        scanner.expect("[");
        const std::string name = scanner.name();
        scanner.expect(",");
        add(name);
        scanner.expect("]");
      });
    };
  };
  readFields(scanner, {"{", "}", ":"},
             {{{"bases"}, pairs([&](DimName name) { bases.emplace_back(name, readBases(scanner)); }), true},
              {{"out"}, pairs([&](DimName name) { outs.push_back({name, scanner.sizeBits()}); }), true}});
  return fromBasesAndBits(bases, outs);
}

/// xorlane's own form could have an in dim named "bases" or "out" too, but numbers would follow that name.
bool seesJson(Scanner scanner) {
  if (!scanner.sees("{ \"bases\"") && !scanner.sees("{ \"out\"")) return false;
  scanner.expect("{");
  scanner.name();
  return scanner.sees(": [ [ \"") || scanner.sees(": [ ] , \"bases\"") || scanner.sees(": [ ] , \"out\"");
}

DimList readPrintedOuts(Scanner& scanner) {
  DimList outs;
  scanner.list("[", "]", kMaxDims, [&] {
    const std::string name = scanner.name();
    scanner.expect("( size");
    outs.push_back({name, scanner.sizeBits()});
    scanner.expect(")");
  });
  return outs;
}

LinearLayout readPrinted(Scanner& scanner) {
  if (scanner.accept("( empty layout")) {
    const DimList outs = scanner.accept("with out-dims") ? readPrintedOuts(scanner) : DimList();
    scanner.expect(")");
    return fromBasesAndBits({}, outs);
  }
  Bases bases;
  while (!scanner.accept("where out dims are :")) {
    if (scanner.atEnd()) scanner.refuse("'where out dims are:'");
    const bool startsDim = scanner.accept("-");
    Scanner start = scanner;
    const DimName name = scanner.name();
    if (startsDim) {
      if (bases.size() == kMaxDims) start.refuse(fmt::format("at most {} dims", kMaxDims));
      bases.emplace_back(name, std::vector<Basis>());
      if (scanner.accept("is a size 1 dimension")) continue;
    }
    std::vector<Basis>& vectors = bases.back().second;
    scanner.expect("=");
    if (name != bases.back().first || scanner.sizeBits() != std::ssize(vectors)) {
      start.refuse(
          fmt::format("{}=2^{}, or a '-' before a new dim", bases.back().first.str(), vectors.size()));
    }
    scanner.expect("->");
    vectors.push_back(scanner.numbers("(", ")"));
  }
  return fromBasesAndBits(bases, readPrintedOuts(scanner));
}

/// Skips labels such as "srcLayout:", "TV Layout C:", "layout: gl.constexpr =" and "#name =".
void skipLabels(Scanner& scanner) {
  for (Scanner ahead = scanner;; scanner = ahead) {
    if (ahead.accept("#")) {
      ahead.name();
    } else if (!ahead.seesName()) {
      return;
    }
    while (ahead.seesName()) ahead.name();
    if (ahead.sees("::") || (!ahead.accept(":") && !ahead.accept("="))) return;
  }
}

ReadLayout fitted(const Attribute& attribute, const ReadOptions& options) {
  const bool standsAlone = attribute.own && (attribute.rank > 0 || !options.shape);
  if (options.shape && !(standsAlone && options.shapeIfNeeded)) return attribute.read(*options.shape);
  if (!attribute.own)
    fail("this encoding describes a layout only together with the tensor's shape; give one");
  return attribute.read(shapeOf(*attribute.own));
}

void requireShape(const LinearLayout& layout, const std::optional<Shape>& shape) {
  if (shape && !std::ranges::equal(layout.outs(), *shape, {}, [](const Dim& dim) { return bit(dim.bits); }))
    fail("the text is of a layout onto {}, but the shape given is {}", describe(layout.outs()), *shape);
}

void refuseDump(Scanner& scanner) {
  if (scanner.sees("%") || scanner.sees("module"))
    scanner.complain("this is a dump with ops, and not one layout; `lint` reads it");
}

ReadLayout readAnyForm(Scanner& scanner, const ReadOptions& options) {
  Aliases aliases;
  for (std::optional<std::string> name; (name = aliases.define(scanner));) {
    if (!scanner.accept(";")) scanner.accept(",");
    if (scanner.atEnd()) return fitted(aliases.find(*name, scanner), options);
  }
  refuseDump(scanner);
  skipLabels(scanner);
  if (seesAttribute(scanner)) return fitted(readAttribute(scanner, aliases), options);
  if (seesCute(scanner)) return readCute(scanner, options);

  ReadLayout read;
  if (seesType(scanner)) {
    const std::optional<TensorType> type = readType(scanner, aliases);
    if (!type) fail("the type has no encoding, and so no layout");
    read = type->read;
  } else if (scanner.sees("{")) {
    read.layout = seesJson(scanner) ? readJson(scanner) : readOwn(scanner);
  } else if (scanner.sees("-") || scanner.sees("( empty")) {
    read.layout = readPrinted(scanner);
  } else {
    scanner.refuse(
        "a layout: {...} -> {...}, JSON, Triton's encoding, type or printed form, Gluon's constructor or "
        "CuTe's shape:stride");
  }
  if (!options.shapeIfNeeded) requireShape(read.layout, options.shape);
  return read;
}

}  // namespace

ReadLayout readLayout(std::string_view text, const ReadOptions& options) {
  if (text.size() > kMaxLayoutTextBytes)
    fail("a layout's text has at most {} bytes, not {}", kMaxLayoutTextBytes, text.size());
  const std::string bare = withoutRepr(withoutWrappers(text));
  Scanner scanner(bare);
  ReadLayout read = readAnyForm(scanner, options);
  if (!scanner.accept(";")) scanner.accept(",");
  if (!scanner.atEnd()) scanner.refuse("the end of the text");
  return read;
}

LinearLayout parseLayout(std::string_view text, const std::optional<Shape>& shape) {
  const ReadLayout read = readLayout(text, {.shape = shape, .shapeIfNeeded = true});
  if (!read.steps.empty()) {
    fail(
        "not linear over F2: among the offsets [{}], a sum is not the xor. Padding can be analysed, as a "
        "memory",
        fmt::join(read.steps, ", "));
  }
  requireShape(read.layout, shape);
  return read.layout;
}

}  // namespace xorlane
