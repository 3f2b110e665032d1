#include "layout/lint/op_types.h"

#include <fmt/format.h>

#include "xorlane/error.h"

namespace xorlane {
namespace {

/// In a dump that was cut short, an op may have operands but no `: type` after them.
bool lacksTypes(std::string_view text) {
  if (text.substr(0, text.find('\n')).find('%') == std::string_view::npos) return false;
  while (!text.empty()) {
    if (Scanner after(text.substr(1));
        text.front() == ':' && !after.atEnd() && !after.seesNumber() && !after.sees("%"))
      return false;
    text.remove_prefix(text.front() == '{' ? lengthThroughBrackets(text, '{', '}') : lengthOfToken(text));
  }
  return true;
}

void append(OpTypes& types, const OpTypes& more) {
  constexpr std::size_t kMostTypes = 1024;  // Aliases of aliases could otherwise double the list each time.
  if (types.withLayouts.size() < kMostTypes)
    types.withLayouts.insert(types.withLayouts.end(), more.withLayouts.begin(), more.withLayouts.end());
  types.hasPlainTensor |= more.hasPlainTensor;
  types.hasAddress |= more.hasAddress;
  if (!types.pointeeBits) types.pointeeBits = more.pointeeBits;
}

}  // namespace

OpTypes TypeReader::read(const Statement& statement) {
  OpTypes types{.areMissing = statement.parts.size() == 1 && lacksTypes(statement.parts[0].rest())};
  for (const Scanner& part : statement.parts) scan(part, types);
  return types;
}

void TypeReader::define(const Statement& alias) {
  Scanner scanner = alias.parts[0];
  OpTypes types;
  if (alias.name.starts_with('!')) {
    typeAliases_[alias.name].reset();
    scanner.skip(alias.name.size());
    scan(scanner, types);
    typeAliases_[alias.name] = types;
    return;
  }
  known_ = {};  // The alias may have had another meaning.
  const bool isTritons = scanner.rest().find("#tt") != std::string_view::npos ||
                         scanner.rest().find("#triton") != std::string_view::npos;
  try {
    encodings_.define(scanner);
  } catch (const ArgumentError&) {
    if (isTritons) throw;
    // The alias is debug information or the like. A type that uses it as an encoding is refused later.
    return;
  }
  scan(scanner, types);
}

void TypeReader::forgetAliases() {
  encodings_ = {};
  typeAliases_ = {};
  known_ = {};
}

void TypeReader::scan(Scanner scanner, OpTypes& types) {
  while (!scanner.atEnd()) {
    const std::string_view rest = scanner.rest();
    const std::string_view token = rest.substr(0, lengthOfToken(rest));
    const bool opens = Scanner(rest.substr(token.size())).sees("<");
    std::size_t length = token.size();
    if ((token == "<" || token == "tensor" || token.ends_with("memdesc")) && seesType(scanner)) {
      length = add(scanner, types);
    } else if (opens && token.starts_with('!') && token.find("tensordesc") != std::string_view::npos) {
      types.hasAddress = true;
      length = lengthThroughBrackets(rest, '<', '>');
    } else if (token == "!tt.ptr") {
      append(types, {.hasAddress = true, .pointeeBits = pointeeBitsOf(scanner)});
    } else if (!opens && token.size() > 1 && token.starts_with('!') &&
               token.find('.') == std::string_view::npos) {
      const auto found = typeAliases_.find(token);
      if (found == typeAliases_.end())
        scanner.complain(fmt::format("{} is not defined here; paste its line too", token));
      const std::optional<OpTypes>& meaning = found->second;
      if (!meaning) scanner.complain(fmt::format("{} could not be read", token));
      append(types, *meaning);
    } else if (token.size() > 1 && !token.starts_with('%') && rest.substr(length).starts_with('<')) {
      ++length;  // The bracket of `dense<0>` or `vector<4xf32>` does not start a memdesc.
    }
    scanner.skip(length);
  }
}

std::size_t TypeReader::add(Scanner scanner, OpTypes& types) {
  const std::string_view text = scanner.rest().substr(0, lengthThroughBrackets(scanner.rest(), '<', '>'));
  auto found = known_.find(text);
  if (found == known_.end()) {
    const std::optional<TensorType> type = readType(scanner, encodings_);
    found = known_.emplace(text, type ? std::make_shared<const TensorType>(*type) : nullptr).first;
    if (type && listed_.emplace(text, toText(type->read.layout)).second)
      layouts_.emplace_back(text, type->read.layout);
  }
  if (const std::shared_ptr<const TensorType>& type = found->second) {
    append(types, {.withLayouts = {type},
                   .hasAddress = type->read.pointeeBits.has_value(),
                   .pointeeBits = type->read.pointeeBits});
  } else {
    types.hasPlainTensor = true;
  }
  return text.size();
}

}  // namespace xorlane
