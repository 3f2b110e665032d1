#include "layout/text/scanner.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "layout/fail.h"
#include "xorlane/layout_text.h"

namespace xorlane {
namespace {

/// White space includes the byte order mark, and the no-break space that text copied from a web page may
/// have.
constexpr std::array<std::string_view, 6> kSpaces{" ", "\t", "\r", "\n", "\xef\xbb\xbf", "\xc2\xa0"};

}  // namespace

void Scanner::skipSpace() {
  while (true) {
    const auto* space =
        std::ranges::find_if(kSpaces, [&](std::string_view one) { return rest().starts_with(one); });
    if (space == kSpaces.end()) return;
    position_ += space->size();
  }
}

bool Scanner::atEnd() {
  skipSpace();
  return rest().empty();
}

bool Scanner::accept(std::string_view token) {
  Scanner ahead = *this;
  ahead.skipSpace();
  for (const char c : token) {
    if (c == ' ') {
      ahead.skipSpace();
    } else if (ahead.rest().starts_with(c)) {
      ++ahead.position_;
    } else {
      return false;
    }
  }
  *this = ahead;
  return true;
}

void Scanner::expect(std::string_view token) {
  if (!accept(token)) refuse(fmt::format("'{}'", token));
}

bool Scanner::seesNumber() { return !atEnd() && isDigit(rest().front()); }

Word Scanner::number() {
  if (!seesNumber()) refuse("a number that is not negative");
  Word value = 0;
  const auto [end, error] = std::from_chars(&text_[position_], text_.data() + text_.size(), value);
  if (error != std::errc()) refuse("a number below 2^64");
  position_ = end - text_.data();
  return value;
}

int Scanner::sizeBits() {
  if (accept("18446744073709551616")) return LinearLayout::kMaxBits;
  Scanner start = *this;
  const bool isExponent = accept("2 ^");
  const Word value = number();
  if (isExponent ? value > LinearLayout::kMaxBits : !std::has_single_bit(value))
    start.refuse("a power of two, up to 2^64");
  return isExponent ? static_cast<int>(value) : std::countr_zero(value);
}

bool Scanner::seesName() { return !atEnd() && isLetter(rest().front()); }

std::string Scanner::name() {
  skipSpace();
  std::size_t length = std::ranges::find_if_not(rest(), isNamePart) - rest().begin();
  std::string name(rest().substr(0, length));
  if (rest().starts_with('"')) {
    for (length = 1; length < rest().size() && rest()[length] != '"';)
      length += rest()[length] == '\\' ? 2 : 1;
    const auto string =
        nlohmann::json::parse(rest().substr(0, ++length), nullptr, /*allow_exceptions=*/false);
    if (!string.is_string()) refuse("a whole JSON string, in UTF-8");
    name = string;
  }
  if (length == 0) refuse("a name");
  if (name.size() > kMaxParsedNameBytes)
    refuse(fmt::format("a name of at most {} bytes", kMaxParsedNameBytes));
  position_ += length;
  return name;
}

std::vector<Word> Scanner::numbers(std::string_view open, std::string_view close) {
  std::vector<Word> values;
  list(open, close, LinearLayout::kMaxDims, [&] { values.push_back(number()); });
  return values;
}

void Scanner::refuse(std::string_view expected) {
  const bool ended = atEnd();
  const std::string found(rest().substr(0, std::min<std::size_t>(rest().find_first_of("\r\n"), 20)));
  complain(fmt::format(
      "expected {}, but found {}", expected,
      ended ? "the end of the text"
            : nlohmann::json(found).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace)));
}

void Scanner::complain(std::string_view message) {
  skipSpace();
  const std::string_view before = text_.substr(0, position_);
  const auto lines = std::ranges::count(before, '\n');
  fail("line {}, column {}: {}", lines + firstLine_,
       std::ranges::count_if(before.substr(before.rfind('\n') + 1), startsCharacter) +
           (lines == 0 ? firstColumn_ : 1),
       message);
}

std::string quoted(const std::string& name, bool always) {
  if (name.size() > kMaxParsedNameBytes)
    fail("a dim's name has {} bytes; text holds names of up to {}", name.size(), kMaxParsedNameBytes);
  if (!always && !name.empty() && std::ranges::all_of(name, isNamePart)) return name;
  try {
    return nlohmann::json(name).dump();
  } catch (const nlohmann::json::type_error&) {
    fail("a dim's name is not UTF-8, so text cannot hold it");
  }
}

}  // namespace xorlane
