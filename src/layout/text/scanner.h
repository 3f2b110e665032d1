#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "layout/bits.h"

namespace xorlane {

inline bool isDigit(char c) { return c >= '0' && c <= '9'; }
inline bool isLetter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
inline bool isNamePart(char c) { return isDigit(c) || isLetter(c) || c == '_' || c == '.'; }
/// False for the later bytes of a character in UTF-8.
inline bool startsCharacter(char c) { return (c & 0xc0) != 0x80; }

/// Reads tokens from text. Each function first skips white space. An error names the line and column.
class Scanner {
 public:
  /// If `text` is part of a longer text, the line and column say where it starts.
  explicit Scanner(std::string_view text, int firstLine = 1, int firstColumn = 1)
      : text_(text), firstLine_(firstLine), firstColumn_(firstColumn) {}

  bool atEnd();
  /// Whether `token` is next. Spaces in it match any white space, or none.
  bool sees(std::string_view token) const { return Scanner(*this).accept(token); }
  bool accept(std::string_view token);
  void expect(std::string_view token);

  bool seesNumber();
  Word number();
  /// The log2 of a power of two up to 2^64, written in decimal or as 2^n.
  int sizeBits();
  /// Whether a letter is next.
  bool seesName();
  /// Letters, digits, '_' and '.', or a JSON string.
  std::string name();

  /// Reads a list of up to `most` items between the brackets, calling `item` for each. A trailing comma is
  /// allowed.
  template <class Item>
  void list(std::string_view open, std::string_view close, std::size_t most, Item item) {
    expect(open);
    for (std::size_t count = 0; !accept(close); ++count) {
      if (count == most) refuse("at most " + std::to_string(most) + " items");
      item();
      if (!accept(",") && !sees(close)) refuse("',' or '" + std::string(close) + "'");
    }
  }
  std::vector<Word> numbers(std::string_view open = "[", std::string_view close = "]");

  /// Throws an error that says what was expected here, and what was found.
  [[noreturn]] void refuse(std::string_view expected);
  [[noreturn]] void complain(std::string_view message);

  /// These two do not skip white space.
  std::string_view rest() const { return text_.substr(position_); }
  void skip(std::size_t bytes) { position_ += bytes; }

 private:
  void skipSpace();

  std::string_view text_;
  int firstLine_;
  int firstColumn_;
  std::size_t position_ = 0;
};

/// Writes a name so that `Scanner::name` reads it back. It adds quotes only if they are needed, or if
/// `always`.
std::string quoted(const std::string& name, bool always = false);

}  // namespace xorlane
