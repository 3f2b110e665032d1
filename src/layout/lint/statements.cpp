#include "layout/lint/statements.h"

#include <algorithm>
#include <optional>

namespace xorlane {
namespace {

/// The name of the statement that `token` starts, if it starts one. `after` is the text that follows it.
std::optional<std::string_view> nameOfStatement(std::string_view token, const Scanner& after) {
  const char first = token.front();
  if (first == '^') return "";  // A block's label. Its arguments do not belong to the op before it.
  if (first == '#' || first == '!') return after.sees("=") ? std::optional(token) : std::nullopt;
  if (first == '"') {  // An op in MLIR's generic form: "tt.load"(%0).
    const bool isOp = token.size() > 2 && isLetter(token[1]) && after.sees("(");
    return isOp ? std::optional(token.substr(1, token.size() - 2)) : std::nullopt;
  }
  if (!isLetter(first)) return std::nullopt;
  if (token == "module")
    return after.sees("attributes") || after.sees("{") || after.sees("@") ? std::optional(token)
                                                                          : std::nullopt;
  // Attribute names, as in `{tt.flatten, tt.num_stages = 3}`, have a dialect prefix too. Only the text that
  // follows tells them apart from ops.
  const bool isOpName =
      token.find('.') < token.size() - 1 || token == "func" || token == "call" || token == "return";
  return isOpName && !after.sees("=") && !after.sees(",") && !after.sees("}") ? std::optional(token)
                                                                              : std::nullopt;
}

class StatementSplitter {
 public:
  explicit StatementSplitter(std::string_view text) : text_(text) {}

  std::vector<Statement> split() {
    statements_.push_back({.line = 1});
    while (here_.offset < text_.size()) {
      const std::string_view rest = text_.substr(here_.offset);
      std::string_view token = rest.substr(0, lengthOfToken(rest));
      const Scanner after(rest.substr(token.size()));
      if (token == "{") {
        open_.push_back(current_);
      } else if (token == "}") {
        closeBrace();
      } else if (token == "loc" && after.sees("(")) {
        token = statements_[current_].location = rest.substr(0, lengthOfLocation(rest));
      } else if (const auto name = nameOfStatement(token, after)) {
        start(*name);
      }
      advance(token);
    }
    endPart();
    return std::move(statements_);
  }

 private:
  struct Place {
    std::size_t offset = 0;
    int line = 1;
    int column = 1;
  };

  /// A location that is never closed ends with its line.
  static std::size_t lengthOfLocation(std::string_view text) {
    constexpr std::size_t kMostBytes = 4096;
    text = text.substr(0, kMostBytes);
    const std::size_t length = lengthThroughBrackets(text, '(', ')');
    return length < text.size() ? length : std::min(text.find('\n'), length);
  }

  void start(std::string_view name) {
    Statement statement{.name = name, .line = here_.line};
    if (statement.isAlias())
      // Aliases are defined at the top level, so any open brace is from a dump that was cut short.
      open_.clear();
    if (!open_.empty()) statement.parent = open_.back();
    statements_.push_back(std::move(statement));
    switchTo(statements_.size() - 1);
  }

  /// What follows a brace belongs to the statement that opened it.
  void closeBrace() {
    if (open_.empty()) {
      start("");
      return;
    }
    if (open_.back() != current_) switchTo(open_.back());
    open_.pop_back();
  }

  void switchTo(std::size_t statement) {
    endPart();
    current_ = statement;
    partStart_ = here_;
  }

  void endPart() {
    statements_[current_].parts.emplace_back(
        text_.substr(partStart_.offset, here_.offset - partStart_.offset), partStart_.line,
        partStart_.column);
  }

  void advance(std::string_view token) {
    here_.offset += token.size();
    for (const char c : token) {
      here_.line += c == '\n' ? 1 : 0;
      here_.column = c == '\n' ? 1 : here_.column + (startsCharacter(c) ? 1 : 0);
    }
  }

  std::string_view text_;
  Place here_;
  Place partStart_;
  std::vector<Statement> statements_;
  std::size_t current_ = 0;
  /// For each brace that is still open, the statement that opened it.
  std::vector<std::size_t> open_;
};

}  // namespace

std::vector<Statement> splitIntoStatements(std::string_view text) { return StatementSplitter(text).split(); }

std::size_t lengthOfToken(std::string_view text) {
  std::size_t length = 1;
  if (text.front() == '"') {
    while (length < text.size() && text[length] != '"' && text[length] != '\n')
      length += text[length] == '\\' ? 2 : 1;
    return std::min(length + 1, text.size());
  }
  if (!isNamePart(text.front()) && std::string_view("%#!@^").find(text.front()) == std::string_view::npos)
    return 1;
  while (length < text.size() && isNamePart(text[length])) ++length;
  return length;
}

std::size_t lengthThroughBrackets(std::string_view text, char open, char close) {
  int depth = 0;
  for (std::size_t at = 0; at < text.size(); at += lengthOfToken(text.substr(at))) {
    if (text[at] == open) ++depth;
    if (text[at] == close && --depth == 0) return at + 1;
  }
  return text.size();
}

}  // namespace xorlane
