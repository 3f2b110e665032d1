// The path of every Python call to its launch.
//
// An Invocation binds the arguments to the function's parameters, and hands the call to PyTorch or JAX if a
// tracer or autograd must see it. Otherwise it reads the arrays, looks up the Variant by their types and the
// compiled-in options, allocates the results, and launches the Operation.
#include <fmt/ranges.h>

#include <limits>

#include "codegen/problem.h"
#include "exit_gate.h"
#include "function.h"
#include "jit/call/product_shapes.h"
#include "jit/call/sampler_views.h"
#include "jit/call/segment_shapes.h"
#include "jit/call/shapes.h"
#include "layout/fail.h"
#include "schedule_caster.h"

namespace xorlane::python {
namespace {

std::string describeDevice(int gpu) { return gpu == kCpu ? "the CPU" : fmt::format("GPU {}", gpu); }

/// Whether the view's dims lie in memory in the same order as a packed array's.
bool isInOrder(const TensorView& view) {
  std::int64_t last = std::numeric_limits<std::int64_t>::max();
  for (int dim = 0; dim < view.rank(); ++dim) {
    const std::int64_t stride = std::abs(view.strides()[dim]);
    if (view.shape()[dim] > 1 && std::exchange(last, stride) <= stride) return false;
  }
  return true;
}

/// Thrown when an array cannot be read, so that the framework must dispatch the call.
struct Dispatched {
  const Framework* framework;
};

class Invocation {
 public:
  Invocation(const Function& function, bool isDirect, BoundCall& call, nb::handle observer)
      : function_(function), isDirect_(isDirect), call_(call), observer_(observer) {}

  bool bind(const nb::tuple& arguments, const nb::dict& options) {
    return function_.bind(arguments, options, isDirect_ ? slots() : function_.positional, values_);
  }

  /// Returns the framework that must see the call, or null if we can launch it ourselves.
  const Framework* dispatcher() const {
    if (isDirect_) return nullptr;
    const Framework* asked = nullptr;
    const auto needs = [&](nb::handle value) {
      const Framework* own = isPlain(value) ? nullptr : Framework::of(value);
      return own != nullptr &&
             ((std::exchange(asked, own) != own && own->isWatching()) || own->dispatches(value));
    };
    for (std::size_t slot = 0; slot < slots(); ++slot) {
      const Role role = function_.parameters[slot].role;
      if (role == Role::out && isSequence(values_[slot])) {
        for (const nb::handle each : values_[slot]) {
          if (needs(each)) return asked;
        }
      } else if (role == Role::array || role == Role::arrayOrNumber || role == Role::out) {
        if (needs(values_[slot])) return asked;
      }
    }
    return nullptr;
  }

  /// A framework's dispatch would import a foreign `out` as an array of its own, and then write to it.
  void refuseImmutableOuts() const {
    for (std::size_t slot = 0; slot < slots(); ++slot) {
      if (function_.parameters[slot].role != Role::out) continue;
      const nb::handle value = values_[slot];
      for (const nb::handle out : isSequence(value) ? nb::tuple(value) : nb::make_tuple(value))
        refuseIfImmutable(out);
    }
  }

  nb::object run() {
    framework_ = Framework::of(values_[function_.lead]);
    if (framework_ == nullptr) refuse(function_.lead);
    lead_ = &read(function_.lead, values_[function_.lead], *framework_);
    if (function_.seed >= 0 && values_[function_.seed].is_none())
      values_[function_.seed] = freshSeed_ = framework_->self.attr("fresh_seed")(values_[function_.lead]);
    chooseVariant();
    addInputs();
    addResults();
    for (const auto& [name, value] : call_.variant().constants) call_.arguments.emplace_back(name, value);
    launch();
    return packResults();
  }

 private:
  std::size_t slots() const { return function_.parameters.size(); }
  const char* nameOf(std::size_t slot) const { return function_.parameters[slot].name.c_str(); }
  static bool isPlain(nb::handle value) {
    return value.is_none() || PyFloat_CheckExact(value.ptr()) || PyLong_CheckExact(value.ptr());
  }
  static bool isSequence(nb::handle value) { return PyTuple_Check(value.ptr()) || PyList_Check(value.ptr()); }

  [[noreturn]] void refuse(std::size_t slot) const {
    PyErr_Clear();
    function_.self.attr("refuse")(slot, values_[slot]);
    throw nb::type_error(nameOf(slot));  // Not reached.
  }

  void refuseIfImmutable(nb::handle out) const {
    const Framework* own = out.is_none() ? nullptr : Framework::of(out);
    if (own == nullptr || !own->isForeign) return;
    if (const nb::object cause = own->self.attr("objection_to_writing")(out); !cause.is_none())
      fail("{}: `out` is read-only: {}", function_.name, nb::str(cause).c_str());
  }

  const Array& read(std::size_t slot, nb::handle value, const Framework& framework) {
    isForeign_ |= framework.isForeign;
    hasPlaceholder_ |= !framework.hasMemory;
    try {
      return call_.hold(framework.read(value));
    } catch (const ArgumentError& error) {
      fail("{}: `{}`: {}", function_.name, nameOf(slot), error.what());
    } catch (const nb::python_error& error) {
      if (error.matches(PyExc_ValueError))
        fail("{}: `{}`: {}", function_.name, nameOf(slot), nb::str(error.value()).c_str());
      if (!isDirect_ && framework.hasDispatch()) throw Dispatched{&framework};  // For example, a meta tensor.
      throw;
    }
  }

  const Array* checkDevice(std::size_t slot, const Array* array) const {
    if (array->gpu != lead_->gpu) {
      fail("{}: `{}` is on {}, but the input is on {}", function_.name, nameOf(slot),
           describeDevice(array->gpu), describeDevice(lead_->gpu));
    }
    return array;
  }

  std::int64_t integerOf(std::size_t slot, nb::handle value) const {
    const std::int64_t integer = PyLong_AsLongLong(value.ptr());
    if (integer == -1 && PyErr_Occurred() != nullptr) refuseInteger(slot);
    return integer;
  }

  /// Returns the 64 bits of an integer argument, which may be signed or unsigned.
  std::uint64_t bitsOf(std::size_t slot) const {
    if (numbers_[slot] < 0) return integerOf(slot, values_[slot]);
    const nb::object integer = nb::steal(PyNumber_Index(values_[slot].ptr()));
    const std::uint64_t bits = integer ? PyLong_AsUnsignedLongLong(integer.ptr()) : 0;
    if (PyErr_Occurred() != nullptr) refuseInteger(slot);
    return bits;
  }

  [[noreturn]] void refuseInteger(std::size_t slot) const {
    if (PyErr_ExceptionMatches(PyExc_OverflowError) == 0) refuse(slot);
    PyErr_Clear();
    fail("{}: `{}` must be an integer of up to 64 bits", function_.name, nameOf(slot));
  }

  /// `jax.random.PRNGKey` gives a plain pair of uint32, which must not pass for the seeds of two rows. JAX's
  /// dispatcher turns each key into one seed.
  bool isKeyOfJax(std::size_t slot, const TensorView& view) const {
    return (function_.seeds >> slot & 1) != 0 && !isDirect_ && view.dtype() == DType::u32 &&
           view.rank() > 0 && view.shape()[view.rank() - 1] == 2 &&
           framework_->self.attr("integration").equal(nb::str("jax"));
  }

  /// Returns what the Variant depends on: an array's type, `int` or `float` for a number, or None.
  nb::handle takeOperand(std::size_t slot) {
    const auto& [name, role, defaultValue] = function_.parameters[slot];
    const nb::handle value = values_[slot];
    arrays_[slot] = std::cmp_equal(slot, function_.lead) ? lead_ : nullptr;
    if (arrays_[slot] != nullptr) return lead_->dtype;
    if (value.is_none() && value.is(defaultValue)) return value;
    if (const Framework* own = role == Role::number || isPlain(value) ? nullptr : Framework::of(value)) {
      const Array& array = read(slot, value, *own);
      if (isKeyOfJax(slot, array.view)) throw Dispatched{framework_};
      const bool isScalar = array.view.rank() == 0 && array.gpu == kCpu && lead_->gpu != kCpu;
      if (role == Role::array || !isScalar) return (arrays_[slot] = checkDevice(slot, &array))->dtype;
    }
    if (role == Role::array) refuse(slot);
    numbers_[slot] = PyFloat_AsDouble(value.ptr());
    if (numbers_[slot] == -1 && PyErr_Occurred() != nullptr) refuse(slot);
    return reinterpret_cast<PyObject*>(PyLong_Check(value.ptr()) ? &PyLong_Type : &PyFloat_Type);
  }

  void takeAxes(std::size_t slot, bool takesSeveral) {
    std::optional<Axes>& axes = call_.options.axes;
    const nb::handle value = values_[slot];
    const auto axisOf = [&](nb::handle each) {
      const std::int64_t axis = integerOf(slot, each);
      if (!std::in_range<int>(axis)) fail("{}: axis {} is out of range", function_.name, axis);
      return static_cast<int>(axis);
    };
    if (takesSeveral && value.is_none()) {
      axes = kAllAxes;
    } else if (takesSeveral && PyIndex_Check(value.ptr()) == 0 && PySequence_Check(value.ptr()) != 0) {
      axes = Axes();
      for (const nb::handle each : value) axes->push_back(axisOf(each));
    } else {
      axes = Axes{axisOf(value)};
    }
  }

  /// Reads `out`, and adds each array's type to the key, or None for a result that we allocate.
  void takeOut(std::size_t slot) {
    const nb::handle value = values_[slot];
    const bool isSingle = function_.resultType.is_none();
    if (!value.is_none() && !isSingle && (!isSequence(value) || nb::len(value) != function_.results))
      refuse(slot);
    for (std::size_t i = 0; i < function_.results; ++i) {
      outs_[i] = nullptr;
      if (nb::object out = isSingle || value.is_none() ? nb::borrow(value) : nb::object(value[i]);
          !out.is_none()) {
        const Framework* own = Framework::of(out);
        if (own == nullptr) refuse(slot);
        if (own->isForeign) refuseIfImmutable(out);
        hasRealOut_ |= own->hasMemory;
        outs_[i] = checkDevice(slot, &read(slot, out, *own));
        if (!outs_[i]->isWritable) fail("{}: `out` is read-only", function_.name);
        results_[i] = std::move(out);
      }
      key_.push_back(outs_[i] != nullptr ? outs_[i]->dtype.ptr() : Py_None);
    }
  }

  void take(std::size_t slot) {
    const nb::handle value = values_[slot];
    switch (const Role role = function_.parameters[slot].role) {
      case Role::array:
      case Role::number:
      case Role::arrayOrNumber: key_.push_back(takeOperand(slot).ptr()); break;
      case Role::fixed: key_.push_back(value.ptr()); break;
      case Role::out: takeOut(slot); break;
      case Role::axis:
      case Role::axes: takeAxes(slot, role == Role::axes); break;
      case Role::k: k_ = integerOf(slot, value); break;
      case Role::schedule:
        if (!value.is_none() && !nb::try_cast(value, call_.options.schedule)) refuse(slot);
        break;
    }
  }

  void chooseVariant() {
    key_.push_back(framework_->self.ptr());
    for (std::size_t slot = 0; slot < slots(); ++slot) take(slot);
    nb::object variant = nb::borrow(function_.variants.find(key_));
    if (!variant) {
      nb::list items;
      for (const nb::handle item : key_) items.append(item);
      variant = function_.self.attr("variant")(*items).attr("native");
      function_.variants.add(key_, variant);
    }
    call_.choose(std::move(variant));
  }

  void addInputs() {
    for (const auto& [name, slot, isReciprocal, isWhole, isExact] : call_.variant().inputs) {
      if (arrays_[slot] != nullptr) {
        call_.arguments.emplace_back(name, arrays_[slot]->view);
        continue;
      }
      const double number = numbers_[slot];
      if (isExact && PyIndex_Check(values_[slot].ptr()) != 0) {
        call_.arguments.emplace_back(name, bitsOf(slot));
        continue;
      }
      using Limits = std::numeric_limits<float>;
      if (isReciprocal && !(1 / number >= Limits::min() && 1 / number <= Limits::max()))
        fail("{}: the {} must be positive, with a reciprocal that is a normal f32; not {}", function_.name,
             nameOf(slot), number);
      if (isWhole && std::abs(number) > 1 << Limits::digits)
        fail("{}: `{}` is beyond 2^24, so pass it as an array, or as a float", function_.name, nameOf(slot));
      call_.arguments.emplace_back(name, isReciprocal ? 1 / number : number);
    }
  }

  /// Checks k before we allocate results of that size.
  void checkK(std::int64_t k, const ConstTensorView& lead, Word reduced) const {
    const Definition& definition = call_.variant().operation.definition();
    if (const OperandSet lists = definition.operandsWith(SpecialShape::list) & definition.written;
        lists != 0) {
      const int most = definition.operand(*Members(lists)).mostItems;
      if (k < 0 || k > most) fail("{}: `top_n` is {}, but must be from 0 to {}", function_.name, k, most);
      return;
    }
    if (lead.rank() == 0 && k != 1) fail("{}: k is {}, but must be 1 for a 0-d array", function_.name, k);
    const std::int64_t cols = lead.rank() == 0 ? 1 : lead.shape()[bitWidth(reduced) - 1];
    const auto isLengths = [&](const Variant::Input& input) {
      const int operand = definition.operandNamed(input.name);
      return operand >= 0 && (operand == definition.lengths || operand == definition.starts);
    };
    if (k < 0 || k > kMostK) fail("{}: k is {}, but must be from 0 to {}", function_.name, k, kMostK);
    const bool padsShortRows = definition.kernels && definition.kernels->padsShortRows;
    if (k > cols && !padsShortRows && std::ranges::none_of(call_.variant().inputs, isLengths))
      fail("{}: k is {}, but a row has only {} elements, and the call has no `lengths`", function_.name, k,
           cols);
  }

  Dims shapeOf(const Operand& operand, const ConstTensorView& lead, Word reduced) const {
    const Variant& variant = call_.variant();
    const bool followsPlaces = operand.per == Per::place && variant.placesSlot >= 0;
    const TensorView* places = followsPlaces ? &arrays_[variant.placesSlot]->view : nullptr;
    const int rank = followsPlaces                                     ? places->rank()
                     : variant.keepsDims && operand.per != Per::column ? lead.rank()
                                                                       : -1;
    Dims shape;
    for (const int dim : leadDimsOf(operand, rank, lead.rank(), reduced)) {
      const std::int64_t extent = lead.shape()[dim];
      if (variant.offsetsSlot >= 0 && (reduced & bit(dim)) != 0 && operand.per != Per::element) {
        shape.push_back(segmentCount(function_.name, arrays_[variant.offsetsSlot]->view));
        if (operand.per != Per::place) continue;
      }
      shape.push_back((reduced & bit(dim)) == 0 ? extent
                      : followsPlaces ? places->shape()[dim]
                                      : extentAlong(operand, extent, k_.value_or(extent), variant.groupSize));
    }
    return shape;
  }

  /// The shape of a result that is one vector for the whole call.
  Dims vectorShapeOf(int operand, const ConstTensorView& lead) const {
    const Definition& definition = call_.variant().operation.definition();
    Call checked(definition, {});
    try {
      for (const auto& [name, value] : call_.variant().constants) checked.take({{name, value}});
    } catch (const ArgumentError& error) {
      throw ArgumentError(nb::cast<std::string>(call_.variant().reword(error.what())));
    }
    return {definition.vectorLength(operand, lead.size(), checked.constants)};
  }

  /// The shape of a sum over the rows that `like` is broadcast along.
  Dims shapeOfSets(const ConstTensorView& like, const ConstTensorView& lead, Word reduced) const {
    if (like.rank() != lead.rank())
      fail("{}: an array has shape {}, but must have {} dims", function_.name, like.shape(), lead.rank());
    Dims shape = like.shape();
    for (int dim = 0; dim < lead.rank(); ++dim) {
      if ((reduced & bit(dim)) != 0) shape[dim] = lead.shape()[dim];
    }
    return shape;
  }

  void addResults() {
    if (const int keys = call_.variant().keysSlot; keys >= 0) {
      addResults(productsView(function_.name, lead_->view, arrays_[keys]->view, call_.options.axes));
      return;
    }
    const int slot = call_.variant().gatherSlot;
    if (call_.variant().operation.definition().operand(kLead).isPacked()) {
      addResults(unpackedView(function_.name, lead_->view, call_.options.axes));
    } else if (call_.variant().isRagged) {
      const Dims& drafts = arrays_[call_.variant().draftsSlot]->view.shape();
      addResults(raggedView(function_.name, lead_->view, drafts, call_.options.axes));
    } else if (slot < 0) {
      addResults(lead_->view);
    } else {
      addResults(gatheredView(function_.name, lead_->view, arrays_[slot]->view.shape(), call_.options.axes));
    }
  }

  void addResults(const ConstTensorView& lead) {
    const Word reduced = reducedDims(function_.name, call_.options.axes, lead.rank());
    if (call_.variant().offsetsSlot >= 0) segmentedDim(function_.name, call_.options.axes, lead.rank());
    if (k_) checkK(*k_, lead, reduced);
    for (std::size_t i = 0; i < function_.results; ++i) {
      const auto& [index, dtype, likeSlot, last] = call_.variant().results[i];
      if (index < 0) continue;
      const Operand& operand = call_.variant().operation.definition().operand(index);
      nb::object& result = results_[i];
      const bool outNamesSets = result && operand.per == Per::column && outs_[i]->view.rank() == lead.rank();
      const Dims shape = operand.special == SpecialShape::vector ? vectorShapeOf(index, lead)
                         : likeSlot >= 0 ? shapeOfSets(arrays_[likeSlot]->view, lead, reduced)
                         : outNamesSets  ? shapeOfSets(outs_[i]->view, lead, reduced)
                                         : shapeOf(operand, lead, reduced);
      if (!result) {
        result = operand.per != Per::element || isInOrder(lead_->view) || shape != lead_->view.shape()
                     ? framework_->allocate(lead_->gpu, shape, dtype, last)
                     : framework_->self.attr("empty_like")(values_[function_.lead], dtype);
        call_.arguments.emplace_back(operand.name, call_.hold(Framework::of(result)->read(result)).view);
        continue;
      }
      if (outs_[i]->view.shape() != shape)
        fail("{}: `out` has shape {}, but must have {}", function_.name, outs_[i]->view.shape(), shape);
      call_.arguments.emplace_back(operand.name, outs_[i]->view);
    }
  }

  void launch() {
    if (const nb::object rehearsal = observer_.is_none() ? nb::none() : nb::getattr(observer_, "rehearsal");
        !rehearsal.is_none()) {
      rehearse(rehearsal);
      return;
    }
    if (hasPlaceholder_)
      fail("{}: a Placeholder has no elements, so only the calls of a warm_up take one", function_.name);
    execute(contextFor(lead_->gpu));
  }

  /// Records the call for a warm-up. A call on real arrays also runs, because the caller's program goes on to
  /// use its results.
  void rehearse(nb::handle rehearsal) {
    const auto note = [&] { rehearsal.attr("note")(ordinalOrNone(lead_->gpu), nb::find(call_)); };
    if (hasPlaceholder_ && hasRealOut_) {
      fail(
          "{}: a call with a Placeholder does not run, so `out` would stay unwritten; make that a "
          "Placeholder too",
          function_.name);
    }
    const bool isUnread = !isDirect_ && !hasRealOut_ && nb::getattr(rehearsal, "unread").is(function_.self);
    if (!hasPlaceholder_ && !isUnread) {
      try {
        execute(nb::cast<const Context&>(rehearsal.attr("context_for")(ordinalOrNone(lead_->gpu))));
      } catch (const FrozenError&) {
        note();  // `install` hands such a call to PyTorch, and the warm-up must still report it.
        throw;
      }
    }
    note();
  }

  void execute(const Context& context) {
    std::optional<Plan> plan;  // Planning an any-length kernel also compiles the kernels for shorter rows.
    const nb::object plans = observer_.is_none() ? nb::none() : nb::getattr(observer_, "plans");
    const bool coversShorterRows =
        call_.options.schedule.fit == Fit::anyLength &&
        (observer_.is_none() || nb::cast<bool>(observer_.attr("covers_shorter_rows")));
    if (!plans.is_none() || coversShorterRows) plan = call_.plan(context);
    if (!plans.is_none()) plans.attr("append")(*plan);
    call_.run(context, *framework_, lead_->gpu, plan ? &*plan : nullptr, isForeign_);
    for (std::size_t i = 0; i < function_.results; ++i) {
      if (outs_[i] != nullptr) Framework::of(results_[i])->markWritten(results_[i]);
    }
  }

  nb::object packResults() {
    for (std::size_t i = 0; i < function_.results; ++i) {
      if (!results_[i]) {
        results_[i] = nb::none();
      } else if (hasPlaceholder_ && framework_->hasMemory && outs_[i] == nullptr) {
        // The call has not run, so the caller must not get this memory.
        results_[i] =
            fromPackage("_frameworks", "placeholder_for")(Framework::of(results_[i])->read(results_[i]));
      } else if (framework_->isForeign && outs_[i] == nullptr) {
        results_[i] = framework_->self.attr("adopt")(values_[function_.lead], results_[i]);
      }
    }
    if (function_.resultType.is_none()) return results_[0];
    const nb::object all = nb::steal(PyTuple_New(static_cast<Py_ssize_t>(function_.results)));
    for (std::size_t i = 0; i < function_.results; ++i)
      PyTuple_SetItem(all.ptr(), static_cast<Py_ssize_t>(i), results_[i].release().ptr());
    // We call tuple.__new__, because a named tuple's own constructor is slow Python code.
    static const nb::handle makeTuple = nb::getattr(all.type(), "__new__").release();
    return makeTuple(function_.resultType, all);
  }

  const Function& function_;
  const bool isDirect_;
  BoundCall& call_;
  const nb::handle observer_;
  VariantMemo::Key key_;
  BySlot<nb::handle> values_;
  BySlot<const Array*> arrays_;
  BySlot<double> numbers_;
  ByOperand<nb::object> results_;
  ByOperand<const Array*> outs_;
  nb::object freshSeed_;
  Framework* framework_ = nullptr;
  const Array* lead_ = nullptr;
  std::optional<std::int64_t> k_;
  bool isForeign_ = false;
  bool hasPlaceholder_ = false;
  bool hasRealOut_ = false;
};

}  // namespace

nb::object Function::call(const nb::tuple& arguments, const nb::dict& options, bool isDirect) const {
  const ExitGate gate;
  // A rehearsal keeps the call after we return, so an observed call is a Python object.
  const nb::object observer = currentObserver();
  BoundCall unobserved(mostArrays);
  const nb::object observed = observer.is_none() ? nb::object() : nb::type<BoundCall>()(mostArrays);
  Invocation invocation(*this, isDirect, observed ? nb::cast<BoundCall&>(observed) : unobserved, observer);
  // This raises the TypeError.
  if (!invocation.bind(arguments, options)) return self.attr("bind")(arguments, options);
  const Framework* dispatcher = invocation.dispatcher();
  try {
    if (dispatcher == nullptr) return invocation.run();
  } catch (const Dispatched& wanted) {
    dispatcher = wanted.framework;
  }
  if (dispatcher->hasDispatch()) invocation.refuseImmutableOuts();
  return dispatcher->self.attr("dispatch")(self, arguments, options);
}

}  // namespace xorlane::python
