#include "layout/text/fields.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace xorlane {
namespace {

bool seesKey(Scanner scanner) { return scanner.seesName() && !scanner.name().empty() && scanner.sees("="); }

}  // namespace

void readFields(Scanner& scanner, const Syntax& syntax, const std::vector<NamedField>& fields) {
  std::vector<const NamedField*> left;
  left.reserve(fields.size());
  for (const NamedField& field : fields) left.push_back(&field);
  const auto keyOf = [&](const NamedField* field) {
    return syntax.isPython ? field->keys.back() : field->keys.front();
  };
  Scanner end = scanner;
  scanner.list(syntax.open, syntax.close, fields.size() + 1, [&] {
    Scanner start = scanner;
    auto found = left.begin();
    if (!syntax.isPython || seesKey(scanner)) {
      const std::string key = scanner.name();
      found = std::ranges::find_if(
          left, [&](const NamedField* field) { return std::ranges::count(field->keys, key) > 0; });
      if (found != left.end()) scanner.expect(syntax.separator);
    }
    if (found == left.end()) {
      std::vector<std::string_view> keys(left.size());
      std::ranges::transform(left, keys.begin(), keyOf);
      start.refuse(left.empty() ? fmt::format("'{}'", syntax.close)
                                : fmt::format("one of {}", fmt::join(keys, ", ")));
    }
    const NamedField* field = *found;
    left.erase(found);
    if (!syntax.isPython || field->isRequired || !scanner.accept("None")) field->read();
    end = scanner;
  });
  for (const NamedField* field : left) {
    if (field->isRequired) end.refuse(fmt::format("'{}' as well", keyOf(field)));
  }
}

std::vector<Word> readNumbers(Scanner& scanner) {
  return scanner.sees("(") ? scanner.numbers("(", ")") : scanner.numbers();
}

std::vector<LinearLayout::Basis> readBases(Scanner& scanner) {
  std::vector<LinearLayout::Basis> bases;
  const bool isTuple = scanner.sees("(");
  scanner.list(isTuple ? "(" : "[", isTuple ? ")" : "]", LinearLayout::kMaxBits,
               [&] { bases.push_back(readNumbers(scanner)); });
  return bases;
}

}  // namespace xorlane
