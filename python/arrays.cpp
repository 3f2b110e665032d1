#include "arrays.h"

#include <nanobind/ndarray.h>

#include <map>

#include "jit/call/dlpack.h"
#include "layout/fail.h"
#include "xorlane/device_buffer.h"

namespace xorlane::python {

/// DLPack's table of C functions, major version 1. `describe` reads an array without making a Python object.
struct DlpackExchange {
  std::uint32_t major;
  std::uint32_t minor;
  std::array<void*, 4> unused;
  int (*describe)(void* array, nb::dlpack::dltensor* tensor);
};

namespace {

using dlpack::viewOf;

nb::dlpack::dtype dlpackTypeOf(DType type) {
  return {dlpack::codeOf(type), static_cast<std::uint8_t>(8 * sizeOf(type)), 1};
}

DType dtypeOf(nb::dlpack::dtype given, nb::handle x) {
  if (const std::optional<DType> type = dlpack::typeOf(given.code, given.bits, given.lanes)) return *type;
  fail("arrays of {} are not supported; only real floats of 16 to 64 bits, integers and booleans are",
       nb::str(nb::getattr(x, "dtype", nb::str("that type"))).c_str());
}

int gpuOf(int deviceType, int ordinal, nb::handle x) {
  namespace device = nb::device;
  switch (deviceType) {
    case device::cpu::value:
    case device::cuda_host::value:
    case device::rocm_host::value: return kCpu;
    case device::cuda::value:
    case device::cuda_managed::value:
    case device::rocm::value: return ordinal;
    default:
      fail("arrays on {} are not supported; use CUDA, ROCm or the CPU",
           nb::str(nb::getattr(x, "device", nb::str("that device"))).c_str());
  }
}

Dims dimsOf(const std::int64_t* first, std::size_t count) {
  return first != nullptr ? Dims(first, first + count) : Dims();
}

nb::tuple tupleOf(const Dims& dims) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(std::ssize(dims)));
  for (int i = 0; i < std::ssize(dims); ++i) PyTuple_SetItem(tuple.ptr(), i, PyLong_FromLongLong(dims[i]));
  return tuple;
}

/// Reads an array through its `__dlpack__` method.
Array importArray(nb::handle x, const nb::tuple& dtypes) {
  nb::ndarray<> writable;
  const bool isWritable = nb::try_cast(x, writable, false);
  nb::ndarray<nb::ro> array(writable);
  if (!isWritable && !nb::try_cast(x, array, false)) {
    x.attr("__dlpack__")();  // This raises the error that the cast swallowed.
    fail("the {} gives no DLPack tensor", nb::inst_name(x).c_str());
  }
  const DType type = dtypeOf(array.dtype(), x);
  return {viewOf(const_cast<void*>(array.data()), type, dimsOf(array.shape_ptr(), array.ndim()),
                 dimsOf(array.stride_ptr(), array.ndim())),
          gpuOf(array.device_type(), array.device_id(), x),
          dtypes[static_cast<int>(type)],
          isWritable,
          nb::capsule(new nb::ndarray<nb::ro>(array),
                      [](void* held) noexcept { delete static_cast<nb::ndarray<nb::ro>*>(held); }),
          array.device_type() == nb::device::rocm::value};
}

/// The flags of a capsule from `__dlpack__`. Empty for one from before DLPack 1.0, which has none.
std::optional<std::uint64_t> flagsOf(nb::handle capsule) {
  struct Versioned {
    std::array<std::uint32_t, 2> version;
    void* manager;
    void* deleter;
    std::uint64_t flags;
  };
  constexpr const char* kName = "dltensor_versioned";
  if (PyCapsule_IsValid(capsule.ptr(), kName) == 0) return std::nullopt;
  return static_cast<const Versioned*>(PyCapsule_GetPointer(capsule.ptr(), kName))->flags;
}

/// Allocates an array that belongs to no framework. Any framework can take it through DLPack.
nb::ndarray<nb::array_api> emptyArray(std::optional<int> gpu, const std::vector<std::size_t>& shape,
                                      int code) {
  const Context& context = contextFor(gpu.value_or(kCpu));
  auto* buffer = new DeviceBuffer(context, static_cast<DType>(code), Dims(shape.begin(), shape.end()));
  const nb::capsule owner(buffer, [](void* held) noexcept { delete static_cast<DeviceBuffer*>(held); });
  const int device = !gpu                                     ? nb::device::cpu::value
                     : context.target().vendor == Vendor::amd ? nb::device::rocm::value
                                                              : nb::device::cuda::value;
  return {buffer->data(), shape.size(),   shape.data(), owner, nullptr, dlpackTypeOf(buffer->dtype()),
          device,         gpu.value_or(0)};
}

}  // namespace

Framework* Framework::of(nb::handle value) {
  // The map is never destroyed, because Python has ended before static destructors run. The GIL guards it.
  static auto& known = *new std::map<PyObject*, Framework>;
  const nb::handle type = value.type();
  if (const auto found = known.find(type.ptr()); found != known.end()) return &found->second;
  nb::object framework = fromPackage("_frameworks", "framework_of")(type);
  if (framework.is_none()) return nullptr;
  return &known.emplace(type.ptr(), Framework(type, std::move(framework))).first->second;
}

Framework::Framework(nb::handle type, nb::object framework)
    : self(std::move(framework)),
      markWritten(self.attr("mark_written")),
      byte(self.attr("dtype")("uint8")),
      hasMemory(nb::cast<bool>(self.attr("has_memory"))),
      isForeign(nb::cast<bool>(self.attr("is_foreign"))),
      type_(nb::borrow(type)),
      view_(self.attr("view")),
      checkMemory_(self.attr("check_memory")),
      stream_(self.attr("stream")),
      isRecording_(self.attr("is_recording")),
      isSubclass_(nb::cast<bool>(self.attr("intercepts")(type))),
      probes_(nb::cast<decltype(probes_)>(self.attr("probes"))),
      flags_(nb::cast<decltype(flags_)>(self.attr("flags"))) {
  if (const nb::object table = self.attr("exchange"); !table.is_none()) {
    const auto* exchange = static_cast<const DlpackExchange*>(nb::cast<nb::capsule>(table).data());
    if (exchange->major == 1 && exchange->describe != nullptr) exchange_ = exchange;
    dtypes_ = nb::cast<decltype(dtypes_)>(self.attr("dtypes"));
  }
}

bool Framework::isWatching() const {
  const auto isRaised = [](const auto& flag) {
    const auto& [variables, name, idleValue] = flag;
    return PyDict_GetItem(variables.ptr(), name.ptr()) != idleValue.ptr();
  };
  return std::ranges::any_of(flags_, isRaised) || std::ranges::any_of(probes_, [](const nb::object& probe) {
           return PyObject_IsTrue(probe().ptr()) != 0;
         });
}

bool Framework::dispatches(nb::handle x) const {
  if (isSubclass_ || !hasDispatch()) return isSubclass_;
  static const nb::handle requiresGrad = PyUnicode_InternFromString("requires_grad");
  static const nb::handle isNegated = PyUnicode_InternFromString("is_neg");
  const auto holds = [](const nb::object& answer) { return answer.is(nb::handle(Py_True)); };
  return (holds(x.attr(requiresGrad)) && holds(isRecording_())) || holds(x.attr(isNegated)());
}

Array Framework::read(nb::handle x) const {
  if (exchange_ == nullptr) return nb::cast<Array>(view_(x));
  nb::dlpack::dltensor tensor;
  if (exchange_->describe(x.ptr(), &tensor) != 0) throw nb::python_error();
  const DType type = dtypeOf(tensor.dtype, x);
  // The address of a view of freed memory is only its offset, which is small. The check takes time, so we
  // skip it for a GPU address of 2^40 or more.
  if (tensor.device.device_type == nb::device::cpu::value ||
      std::bit_cast<std::uintptr_t>(tensor.data) >> 40 == 0)
    checkMemory_(x);
  return {viewOf(static_cast<char*>(tensor.data) + tensor.byte_offset, type,
                 dimsOf(tensor.shape, tensor.ndim), dimsOf(tensor.strides, tensor.ndim)),
          gpuOf(tensor.device.device_type, tensor.device.device_id, x), dtypes_[static_cast<int>(type)]};
}

nb::object Framework::allocate(int gpu, const Dims& shape, nb::handle dtype, CachedShape& last) {
  const std::size_t place = gpu + 1;
  if (place >= allocators_.size()) allocators_.resize(place + 1);
  if (!allocators_[place]) {
    nb::object allocator =
        self.attr("allocator")(ordinalOrNone(gpu));  // Another thread may resize the list meanwhile.
    allocators_[place] = std::move(allocator);
  }
  if (!last.shape || last.dims != shape)
    last = {shape, tupleOf(shape), tupleOf(TensorView(nullptr, DType::u8, shape).strides())};
  return nb::handle(allocators_[place])(last.shape, last.strides, dtype);
}

Stream Framework::stream(int gpu) const {
  return gpu == kCpu ? nullptr : std::bit_cast<Stream>(nb::cast<std::uintptr_t>(stream_(gpu)));
}

void bindArrays(nb::module_& module) {
  using Numbers = const std::vector<std::int64_t>&;
  nb::class_<Array>(module, "View")
      .def(
          "__init__",
          [](Array* self, std::uintptr_t address, int code, Numbers shape, Numbers strides,
             std::optional<int> gpu, nb::object dtype, bool isWritable) {
            new (self) Array{viewOf(std::bit_cast<void*>(address), static_cast<DType>(code),
                                    {shape.begin(), shape.end()}, {strides.begin(), strides.end()}),
                             gpu.value_or(kCpu), std::move(dtype), isWritable};
          },
          "address"_a, "code"_a, "shape"_a, "strides"_a, "gpu"_a.none(), "dtype"_a, "is_writable"_a = true)
      .def_static("through_dlpack", importArray)
      .def_prop_ro("shape", [](const Array& array) { return tupleOf(array.view.shape()); })
      .def_prop_ro("strides", [](const Array& array) { return tupleOf(array.view.strides()); })
      .def_ro("dtype", &Array::dtype)
      .def_ro("is_rocm", &Array::isRocm)
      .def_prop_ro("gpu", [](const Array& array) { return ordinalOrNone(array.gpu); });
  module.def("dlpack_flags", flagsOf);
  module.def("empty_array", emptyArray, "gpu"_a.none(), "shape"_a, "code"_a);
}

}  // namespace xorlane::python
