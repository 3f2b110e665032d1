#include <fmt/ranges.h>

#include <algorithm>

#include "jit/call/call.h"
#include "layout/fail.h"
#include "operations/family.h"

namespace xorlane {
namespace {

std::string_view nameOfOperation(const Operation& operation) { return operation.spec().name; }

/// The list that has the built-in operation of that name, if there is one.
const std::vector<Operation>& builtInsLike(std::string_view name) {
  if (name.ends_with("OfProducts")) return builtInsOfProducts();
  return name.ends_with("OfSegments") ? builtInsOfSegments() : builtInOperations();
}

}  // namespace

const std::vector<Operation>& builtInOperations() {
  static const auto& operations = *[] {
    auto* all = new std::vector<Operation>;
#define XORLANE_FAMILY(name) std::ranges::copy(families::name(), std::back_inserter(*all));
#include "families.inc"
#undef XORLANE_FAMILY
    std::ranges::sort(*all, {}, nameOfOperation);
    return all;
  }();
  return operations;
}

bool isBuiltIn(const Definition& definition) {
  return std::ranges::any_of(builtInsLike(definition.name()),
                             [&](const Operation& own) { return &own.definition() == &definition; });
}

const Operation* findDerived(const std::vector<Operation>& all, const Definition& base,
                             std::string_view suffix) {
  const auto found = std::ranges::find_if(all, [&](const Operation& derived) {
    const std::string_view name = nameOfOperation(derived);
    return name.starts_with(base.name()) && name.substr(base.name().size()) == suffix;
  });
  return found != all.end() ? &*found : nullptr;
}

const Operation& builtInOperation(std::string_view name) {
  const std::vector<Operation>& all = builtInsLike(name);
  if (const auto found = std::ranges::find(all, name, nameOfOperation); found != all.end()) return *found;
  std::vector<std::string_view> names(all.size());
  std::ranges::transform(all, names.begin(), nameOfOperation);
  fail("there is no operation \"{}\"; the library has {}", name, fmt::join(names, ", "));
}

}  // namespace xorlane
