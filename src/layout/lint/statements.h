// Cuts MLIR text into statements, wherever its lines happen to break.
#pragma once

#include "layout/text/scanner.h"

namespace xorlane {

/// An op, or the definition of an alias.
struct Statement {
  /// "tt.load" for an op, "#blocked" or "!tile" for an alias, and empty for text that belongs to neither.
  std::string_view name;
  int line = 0;
  /// The index of the statement in whose braces this one stands, or 0 at the top level.
  std::size_t parent = 0;
  /// The statement's own text, from its name on. An op with a region has one part before the region and one
  /// after it.
  std::vector<Scanner> parts;
  /// The last `loc(...)` in that text.
  std::string_view location;

  bool isAlias() const { return name.starts_with('#') || name.starts_with('!'); }
  bool isModule() const { return name == "module" || name == "builtin.module"; }
};

/// A statement starts at an op's name or at `#name =`, and runs until the next one starts. So a type on the
/// next line stays with its op, and an unclosed bracket spoils only the statement that it is in.
/// The first statement has no name, and holds the text before all others.
std::vector<Statement> splitIntoStatements(std::string_view text);

/// The length of the token at the start of `text`: a string, a word with any sigil (`%0`, `#ttg.blocked`), or
/// one other byte. A string that is never closed ends with its line.
std::size_t lengthOfToken(std::string_view text);

/// The length of `text` up to and including the bracket that closes the first `open`. Strings are skipped.
std::size_t lengthThroughBrackets(std::string_view text, char open, char close);

}  // namespace xorlane
