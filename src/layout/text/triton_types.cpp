// Aliases, and the types of tensors and of memory.
#include <algorithm>

#include "layout/encodings/tile_builder.h"
#include "layout/text/triton.h"

namespace xorlane {
namespace {

/// "3x4x8x", or with no type after it, "3x4x8".
Shape readExtents(Scanner& scanner) {
  Shape shape;
  while (scanner.seesNumber()) {
    if (shape.size() == LinearLayout::kMaxDims) scanner.refuse(fmt::format("at most {} dims", shape.size()));
    shape.push_back(scanner.number());
    scanner.accept("x");
  }
  return shape;
}

Shape lastOf(const Shape& shape, std::size_t count) {
  return {shape.end() - static_cast<std::ptrdiff_t>(std::min(count, shape.size())), shape.end()};
}

}  // namespace

ReadLayout Attribute::read(const Shape& shape) const {
  ReadLayout read{onto(shape), elementBits};
  for (int i = 0; !padding.empty() && i < read.layout.getInDimSizeLog2("offset"); ++i) {
    Word& step = read.steps.emplace_back(bit(i));
    for (const auto& [interval, unused] : padding) step += bit(i) / interval * unused;
  }
  // Padding that lies beyond the tensor changes nothing.
  if (!read.steps.empty() && read.steps.back() == bit(static_cast<int>(read.steps.size()) - 1))
    read.steps.clear();
  return read;
}

std::optional<std::string> Aliases::define(Scanner& scanner) {
  Scanner ahead = scanner;
  if (!ahead.accept("#") || (!ahead.seesName() && !ahead.sees("_"))) return std::nullopt;
  std::string name = ahead.name();
  if (!ahead.accept("=") || (!ahead.sees("#") && !ahead.sees("loc ("))) return std::nullopt;
  scanner = ahead;
  const bool isSpace = ahead.accept("#") && ahead.name().ends_with("_memory");
  if (isSpace || scanner.sees("loc (")) {
    scanner.skip(std::min(scanner.rest().find('\n'), scanner.rest().size()));
    spoil(name, "is no encoding");
    return name;
  }
  try {
    known_.insert_or_assign(name, readAttribute(scanner, *this));
  } catch (const ArgumentError&) {
    spoil(name, "could not be read");
    throw;
  }
  return name;
}

const Attribute& Aliases::find(const std::string& name, Scanner at) const {
  const auto found = known_.find(name);
  if (found == known_.end())
    at.complain(fmt::format("#{} is not defined here; paste its line too", quoted(name)));
  if (const auto* reason = std::get_if<std::string>(&found->second))
    at.complain(fmt::format("#{} {}", quoted(name), *reason));
  return std::get<Attribute>(found->second);
}

int readElementBits(Scanner& scanner) {
  const bool isPointer = scanner.accept("!tt.ptr <");
  Scanner start = scanner;
  const std::string name = scanner.name();
  Scanner digits(std::string_view(name).substr(std::min(name.find_first_of("123456789"), name.size())));
  const Word bits = digits.seesNumber() ? digits.number() : 0;
  if (bits == 0 || bits > 128) start.refuse("an element's type, such as f16");
  if (isPointer && scanner.accept(",")) scanner.number();
  if (isPointer) scanner.expect(">");
  return static_cast<int>(bits);
}

bool seesType(const Scanner& scanner) {
  Scanner ahead = scanner;
  ahead.accept("!");
  if (ahead.seesName()) {
    const std::string name = ahead.name();
    if (name != "tensor" && !name.ends_with("memdesc")) return false;
  }
  return ahead.accept("<") && ahead.seesNumber();
}

std::optional<TensorType> readType(Scanner& scanner, const Aliases& aliases) {
  scanner.accept("!");
  const bool isTensor = scanner.seesName() && scanner.name() == "tensor";
  scanner.expect("<");
  Shape shape = readExtents(scanner);
  const int bits = readElementBits(scanner);
  if (scanner.accept(">")) return std::nullopt;
  scanner.expect(",");
  const Attribute attribute = readAttribute(scanner, aliases);
  Shape allocated = shape;  // A view is laid out as all that was allocated.
  while (scanner.accept(",")) {
    if (scanner.seesNumber()) {
      allocated = readExtents(scanner);
    } else {
      scanner.accept("#");
      scanner.name();
    }
  }
  scanner.expect(">");

  if (!isTensor) shape = lastOf(shape, attribute.rank);
  TensorType type{shape, attribute.read(lastOf(allocated, shape.size())), static_cast<int>(shape.size()) - 1};
  type.read.elementBits = bits;
  const Blocked* blocked = attribute.encoding ? std::get_if<Blocked>(&*attribute.encoding) : nullptr;
  if (blocked != nullptr && !blocked->order.empty()) type.fastestDim = blocked->order[0];
  return type;
}

}  // namespace xorlane
