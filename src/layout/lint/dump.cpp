#include "layout/lint/dump.h"

#include <algorithm>

#include "layout/fail.h"
#include "layout/lint/locations.h"
#include "layout/text/unwrap.h"

namespace xorlane {
namespace {

bool mentions(const Statement& statement, std::string_view text) {
  return std::ranges::any_of(
      statement.parts, [&](const Scanner& part) { return part.rest().find(text) != std::string_view::npos; });
}

/// The value of a module's attribute, without its quotes: "cuda:90" for the key ".target", in any dialect.
std::string attributeOfModule(const Statement& module, std::string_view key) {
  const auto isValuePart = [](char c) { return isNamePart(c) || c == ':'; };
  for (const Scanner& part : module.parts) {
    for (std::string_view rest = part.rest(); rest.find(key) != std::string_view::npos;) {
      rest.remove_prefix(rest.find(key) + key.size());
      const std::string_view::const_iterator start = std::ranges::find_if(rest, isNamePart);
      if (std::count(rest.begin(), start, '=') == 1)
        return {start, std::find_if_not(start, rest.end(), isValuePart)};
    }
  }
  return "";
}

/// The lines of `// -----`, with which MLIR's tools separate inputs, and the dumps of passes.
std::vector<int> separatorsIn(std::string_view text) {
  std::vector<int> lines;
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    if (Scanner(line).sees("// -----")) lines.push_back(number);
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return lines;
}

class DumpReader {
 public:
  Dump read(const std::vector<Statement>& statements, const std::vector<int>& separators) {
    auto separator = separators.begin();
    for (const Statement& statement : statements) {
      for (; separator != separators.end() && *separator <= statement.line; ++separator) separate();
      const bool isNested = statement.parent != 0 && statement.parent >= firstStatement_;
      moduleOf_.push_back(isNested ? moduleOf_[statement.parent] : 0);
      try {
        statement.isAlias()    ? readAlias(statement)
        : statement.isModule() ? readModule(statement)
                               : readOp(statement);
      } catch (const ArgumentError& error) {
        leaveOut(statement, error.what());
      }
    }
    resolveSources();
    dump_.layouts = types_.takeLayouts();
    if (dump_.layouts.empty() && dump_.unread.empty() && (hasPlainTensors_ || !hasGpuModule_))
      fail("no line of the text has a tensor with a layout; give Triton's .ttgir, and not its .ttir or .ptx");
    return std::move(dump_);
  }

 private:
  /// A separator ends the scope of the aliases and locations of the modules before it.
  void separate() {
    if (!hasModuleSinceSeparator_) return;
    resolveSources();
    types_.forgetAliases();
    firstStatement_ = moduleOf_.size();
    outermost_ = dump_.modules.size();
    dump_.modules.emplace_back();
    hasModuleSinceSeparator_ = aliasesUseAmd_ = false;
  }

  void readAlias(const Statement& alias) {
    Scanner value = alias.parts[0];
    value.skip(alias.name.size());
    if (value.sees("= loc (")) {
      if (locations_.contains(alias.name)) resolveSources();
      locations_.emplace(alias.name, alias.location);
      locationsFollowOps_ = !opLocations_.empty();
      return;
    }
    if (locationsFollowOps_) resolveSources();
    aliasesUseAmd_ = mentions(alias, ".amd_") || (aliasesUseAmd_ && !hasOpsSinceAlias_);
    hasOpsSinceAlias_ = false;
    types_.define(alias);
  }

  /// A nested module inherits the attributes of the module around it.
  void readModule(const Statement& statement) {
    const std::size_t outer = moduleOf_.back();
    DumpModule module = outer == 0 ? DumpModule() : dump_.modules[outer];
    if (const std::string target = attributeOfModule(statement, ".target"); !target.empty()) {
      module.target = target;
    } else if (const std::string old = attributeOfModule(statement, ".compute-capability"); !old.empty()) {
      module.target = "cuda:" + old.substr(0, old.find(':'));
    }
    if (attributeOfModule(statement, ".threads-per-warp").starts_with("64")) module.warpSize = 64;
    hasGpuModule_ |= !module.target.empty() || mentions(statement, ".num-warps");
    hasModuleSinceSeparator_ = true;
    moduleOf_.back() = dump_.modules.size();
    dump_.modules.push_back(std::move(module));
    if (outer != 0) return;
    outermost_ = moduleOf_.back();
    if (locationsFollowOps_) resolveSources();
  }

  void readOp(const Statement& statement) {
    // An op outside all braces counts with the last module, as when a user pastes a header and a few ops.
    const std::size_t module = moduleOf_.back() != 0 ? moduleOf_.back() : outermost_;
    if (!statement.name.empty()) {
      dump_.modules[module].usesAmd |=
          aliasesUseAmd_ || statement.name.starts_with("amdg") || mentions(statement, ".amd_");
      hasOpsSinceAlias_ = true;
    }
    DumpOp op{statement.line, std::string(statement.name), movementOf(statement.name), types_.read(statement),
              module};
    hasPlainTensors_ |= op.types.hasPlainTensor && op.types.withLayouts.empty();
    if (op.movement == Movement::none || (op.types.withLayouts.empty() && !op.types.areMissing)) return;
    dump_.ops.push_back(std::move(op));
    opLocations_.push_back(statement.location);
  }

  /// A dump defines its locations both before and after its ops, and the next dump uses the same names. So
  /// this runs where a dump ends.
  void resolveSources() {
    std::size_t index = dump_.ops.size() - opLocations_.size();
    for (const std::string_view location : opLocations_)
      dump_.ops[index++].source = sourceOf(location, locations_);
    opLocations_.clear();
    locations_ = {};
    locationsFollowOps_ = false;
  }

  void leaveOut(const Statement& statement, std::string_view message) {
    const std::string place = fmt::format("line {}", statement.line);
    const bool hasPlace =
        message.starts_with(place + ",") || (statement.name.empty() && message.starts_with("line "));
    dump_.unread.push_back({statement.line, hasPlace
                                                ? std::string(message)
                                                : fmt::format("{}: {}{}{}", place, statement.name,
                                                              statement.name.empty() ? "" : ": ", message)});
  }

  Dump dump_;
  TypeReader types_;
  bool hasGpuModule_ = false;
  bool hasPlainTensors_ = false;

  /// For each statement so far, the innermost module that contains it, or itself if it is one. 0 means none.
  std::vector<std::size_t> moduleOf_;
  /// The last module at the top level.
  std::size_t outermost_ = 0;
  /// The first statement after the last separator.
  std::size_t firstStatement_ = 0;
  bool hasModuleSinceSeparator_ = false;
  /// Whether the last run of aliases has one of AMD's encodings.
  bool aliasesUseAmd_ = false;
  bool hasOpsSinceAlias_ = false;

  Locations locations_;
  /// The locations of the latest ops, whose sources are not resolved yet.
  std::vector<std::string_view> opLocations_;
  bool locationsFollowOps_ = false;
};

}  // namespace

Dump readDump(std::string_view text) {
  const std::string lines = withoutEscapes(text);
  const std::string bare = withoutWrappers(lines);
  return DumpReader().read(splitIntoStatements(bare), separatorsIn(lines));
}

}  // namespace xorlane
