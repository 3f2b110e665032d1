// Aliases, and the types of tensors and of memory.
#include <algorithm>

#include "layout/encodings/tile_builder.h"
#include "layout/text/triton.h"

namespace xorlane {
namespace {

constexpr int kPointerBits = 64;

/// Reads extents such as "3x4x8x", or "3x4x8" if no element type follows.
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

/// The leading dim of a memory may count stages, as in three barriers, and need not be a power of two. Where
/// that dim is the slowest, rounding it up moves no element.
Shape withWholeStages(Shape shape, const Attribute& attribute) {
  const auto* shared = attribute.encoding ? std::get_if<SwizzledShared>(&*attribute.encoding) : nullptr;
  if (shared != nullptr && !shape.empty() && !shared->order.empty() && shared->order.back() == 0 &&
      shape[0] > 0)
    shape[0] = bit(bitWidth(shape[0] - 1));
  return shape;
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
  const std::string value = ahead.accept("#") ? ahead.name() : "";
  if (value.empty() || (value.find('.') != std::string::npos && value.ends_with("_memory"))) {
    if (value.empty()) ahead.skip(std::min(ahead.rest().find('\n'), ahead.rest().size()));
    scanner = ahead;
    spoil(name, "is no encoding");
    return name;
  }
  if (hasNoLayoutYet(value)) {
    scanner = ahead;
    spoil(name, fmt::format("is #{}, which {}", value, kNoLayoutYet));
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
  if (hasNoLayoutYet(name)) at.complain(fmt::format("#{} {}", name, kNoLayoutYet));
  const auto found = known_.find(name);
  // An alias has no dot in its name, so this is an attribute that takes no parameters.
  if (found == known_.end() && name.find('.') != std::string::npos)
    at.complain(fmt::format("#{} is not an encoding that xorlane reads", quoted(name)));
  if (found == known_.end())
    at.complain(fmt::format("#{} is not defined here; paste its line too", quoted(name)));
  if (const auto* reason = std::get_if<std::string>(&found->second))
    at.complain(fmt::format("#{} {}", quoted(name), *reason));
  return std::get<Attribute>(found->second);
}

int readElementBits(Scanner& scanner) {
  if (scanner.accept("!tt.ptr <")) {
    for (int depth = 1; depth > 0; scanner.skip(1)) {
      if (scanner.atEnd()) scanner.refuse("'>'");
      depth += scanner.sees("<") ? 1 : scanner.sees(">") ? -1 : 0;
    }
    return kPointerBits;
  }
  Scanner start = scanner;
  const std::string name = scanner.name();
  if (name == "index") return kPointerBits;
  Scanner digits(std::string_view(name).substr(std::min(name.find_first_of("123456789"), name.size())));
  const Word bits = digits.seesNumber() ? digits.number() : 0;
  if (bits == 0 || bits > 128) start.refuse("an element's type, such as f16");
  return static_cast<int>(bits);
}

std::optional<int> pointeeBitsOf(Scanner scanner) {
  if (!scanner.accept("!tt.ptr <") || scanner.sees("tensor")) return std::nullopt;
  return scanner.sees("!tt.ptr") ? kPointerBits : readElementBits(scanner);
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
  const std::optional<int> pointeeBits = pointeeBitsOf(scanner);
  const int bits = readElementBits(scanner);
  if (scanner.accept(">")) return std::nullopt;
  scanner.expect(",");
  const Attribute attribute = readAttribute(scanner, aliases);
  Shape allocated = shape;  // A view has the layout of its whole allocation.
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
  TensorType type{shape, attribute.read(withWholeStages(lastOf(allocated, shape.size()), attribute))};
  type.read.elementBits = bits;
  type.read.pointeeBits = pointeeBits;
  return type;
}

}  // namespace xorlane
