// Matches a call's arguments with the spec.
#include "jit/call/call.h"

#include <fmt/ranges.h>

#include <cmath>
#include <limits>

#include "layout/bits.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

constexpr int kMostGroupCols = 1024;

[[noreturn]] void refuseName(const OperationSpec& spec, std::string_view name) {
  std::vector<std::string_view> known;
  const auto list = [&](const auto& specs) {
    for (const auto& member : specs) known.emplace_back(member.name);
  };
  list(spec.operands);
  list(spec.numbers);
  list(spec.constants);
  fail("{}: there is no argument `{}`; it takes {}", spec.name, name, fmt::join(known, ", "));
}

double numberOf(const Call& call, const Argument& argument) {
  if (const std::optional<double>& number = argument.number()) return *number;
  fail("{}: `{}` takes a number, not a tensor", call.name(), argument.name());
}

double checked(const Call& call, const NumberSpec& spec, double value) {
  const auto require = [&](bool holds, std::string_view wanted) {
    if (!holds) fail("{}: `{}` must be {}; not {}", call.name(), spec.name, wanted, value);
  };
  using Limits = std::numeric_limits<float>;
  switch (spec.range) {
    case Range::any: break;
    case Range::whole:
      require(value == std::floor(value) && value >= -0x1p63 && value <= 0x1p64,
              "an integer of up to 64 bits");
      break;
    case Range::fraction: require(value >= 0 && value <= 1, "from 0 to 1"); break;
    case Range::finite: require(std::isfinite(value), "finite"); break;
    case Range::notNegative: require(std::isfinite(value) && value >= 0, "finite and not negative"); break;
    case Range::positive:
      require(value >= Limits::min() && value <= Limits::max(), "positive and finite, as a normal f32");
      break;
  }
  return value;
}

/// A value of 2^63 or more wraps, so that the result has the bits of the u64.
std::int64_t wholeOf(double value) {
  return value < 0x1p63 ? static_cast<std::int64_t>(value) : static_cast<std::int64_t>(value - 0x1p64);
}

int checked(const Call& call, const Argument& argument, int least, int most) {
  const double value = numberOf(call, argument);
  if (!(value >= least && value <= most && value == std::floor(value)))
    fail("{}: `{}` must be a whole number from {} to {}; not {}", call.name(), argument.name(), least, most,
         value);
  return static_cast<int>(value);
}

}  // namespace

std::optional<std::string_view> expectedTypeIfWrong(DType type, Types types, DType lead) {
  const auto unless = [](bool holds, std::string_view wanted) {
    return holds ? std::nullopt : std::optional(wanted);
  };
  const bool isInteger = !isFloat(type) && type != DType::boolean;
  switch (types) {
    case Types::floats: return unless(isFloat(type), "a float type");
    case Types::integers: return unless(isInteger, "an integer type");
    case Types::indices:
    case Types::columnIndex: return unless(type == DType::i32 || type == DType::i64, "i32 or i64");
    case Types::masks: return unless(!isInteger, "a float type or boolean");
    case Types::same: return unless(type == lead, nameOf(lead));
    case Types::sameKind:
      return isFloat(lead) ? unless(isFloat(type), "a float type")
                           : unless(isInteger, "an integer type, as the input has");
    case Types::f32: return unless(type == DType::f32, "f32");
    case Types::floats8:
      return unless(isFloat8(type) && type != DType::f8e8m0fnu, "a float type of 8 bits with a sign");
    case Types::e2m1x2: return unless(type == DType::u8, "u8, with two e2m1 in each byte");
    case Types::bitmask:
      return unless(isInteger && sizeOf(type) == 4, "words of 32 bits, with a bit for each of 32 columns");
    case Types::any: break;
  }
  return std::nullopt;
}

Call::Call(const Definition& called, const CallOptions& options)
    : definition(&called),
      axes(options.axes),
      batchInvariant(options.batchInvariant && !called.spec.isExact) {
  std::ranges::transform(called.spec.numbers, numbers.begin(), &NumberSpec::fallback);
  std::ranges::transform(called.spec.numbers, wholes.begin(), [](const NumberSpec& number) {
    return number.range == Range::whole && std::abs(number.fallback) < 0x1p63 ? wholeOf(number.fallback) : 0;
  });
  std::ranges::transform(called.spec.constants, constants.begin(), &ConstantSpec::fallback);
}

Tensors Call::take(Arguments arguments) {
  const OperationSpec& spec = definition->spec;
  Tensors tensors;
  std::array<OperandSet, 3> seen{};
  auto next = definition->members.begin();
  for (const Argument& argument : arguments) {
    // Arguments mostly come in the spec's order, so the member after the last match is tried first.
    if (next == definition->members.end() || next->name != argument.name()) {
      next = std::ranges::find(definition->members, argument.name(), &SpecMember::name);
      if (next == definition->members.end()) refuseName(spec, argument.name());
    }
    const auto& [ownName, kind, index] = *next++;
    if ((seen[kind] & only(index)) != 0) fail("{}: `{}` is given twice", name(), ownName);
    seen[kind] |= only(index);

    if (kind == SpecMember::number) {
      numbers[index] = checked(*this, spec.numbers[index], numberOf(*this, argument));
      if (spec.numbers[index].range == Range::whole)
        wholes[index] = argument.integer().value_or(wholeOf(numbers[index]));
    } else if (kind == SpecMember::constant) {
      constants[index] = checked(*this, argument, spec.constants[index].least, spec.constants[index].most);
    } else if (spec.operands[index].per == Per::diagonal) {
      diagonal = checked(*this, argument, 0, 1) != 0 ? only(index) : 0;
    } else if (argument.number()) {
      fail("{}: `{}` takes a tensor, not a number", name(), ownName);
    } else if (argument.tensor() != nullptr) {
      if (spec.operands[index].written && !argument.isWritable())
        fail("{}: `{}` is written, so it takes a TensorView and not a ConstTensorView", name(), ownName);
      tensors.add(index, *argument.tensor());
    }
  }
  for (const int number :
       Members(lowMask(static_cast<int>(spec.numbers.size())) & ~seen[SpecMember::number])) {
    if (spec.numbers[number].flag.empty()) checked(*this, spec.numbers[number], numbers[number]);
  }
  for (const auto& [number, flag] : definition->flags) {
    const NumberSpec& own = spec.numbers[number];
    constants[flag] = numbers[number] == own.fallback ? 0 : numbers[number] > own.mostUsual ? 2 : 1;
  }
  for (const int constant : {definition->groupSize, definition->partnerGroupSize}) {
    const int size = constant < 0 ? 1 : constants[constant];
    if (size < 1 || size > kMostGroupCols || !std::has_single_bit(static_cast<unsigned>(size)))
      fail("{}: `{}` must be a power of two up to {}; not {}", name(), spec.constants[constant].name,
           kMostGroupCols, size);
  }
  return tensors;
}

void checkTypes(const Call& call, const Tensors& tensors) {
  for (const int operand : Members(call.definition->required & ~tensors.given()))
    fail("{}: the call needs `{}`", call.name(), call.nameOf(operand));
  // With products, the lead stands for their scores. `describeProducts` checks the queries and the keys.
  const DType lead = call.definition->productKeys >= 0 ? DType::f32 : tensors[kLead].dtype();
  for (const int operand : Members(tensors.given())) {
    const DType type = operand == kLead ? lead : tensors[operand].dtype();
    // The built-in operations promise nothing for inputs that have no infinity, or for results with no sign.
    if (const bool isWritten = call.definition->operand(operand).written;
        isFloat8(type) && (call.definition->kernels ||
                           ((!isWritten || type == DType::f8e8m0fnu) && isBuiltIn(*call.definition)))) {
      fail("{}: `{}` has type {}, which {}", call.name(), call.nameOf(operand), nameOf(type),
           call.definition->kernels || type == DType::f8e8m0fnu ? "this operation does not take"
                                                                : "only an output may have");
    }
    if (const auto wanted = expectedTypeIfWrong(type, call.definition->operand(operand).types, lead))
      fail("{}: `{}` has type {}, but must have {}", call.name(), call.nameOf(operand), nameOf(type),
           *wanted);
  }
}

}  // namespace xorlane
