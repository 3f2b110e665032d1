// What xorlane uses of XLA's foreign function interface, declared here so that building needs no JAX. These
// parts are the same in its versions 0.1 to 0.5. tests/python/xla/test_xla.py checks them against its header.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace xorlane::xla {

inline constexpr int kNewestMinorVersion = 5;
inline constexpr int kMetadataExtension = 1;
inline constexpr std::uint32_t kCommandBufferCompatible = 1;
inline constexpr int kInvalidArgument = 3;
inline constexpr int kInternalError = 13;

/// Each struct starts with its size, and a list of extensions.
template <class Struct>
struct Sized {  // NOLINT(bugprone-crtp-constructor-accessibility): they must stay aggregates.
  std::size_t size = sizeof(Struct);
  void* extension = nullptr;
};

struct Version : Sized<Version> {
  int major = 0;
  int minor = 0;
};

struct Metadata {
  std::size_t size;
  Version version;
  std::uint32_t traits;
};

/// A call with this extension only asks for the handler's version and traits.
struct MetadataExtension {
  std::size_t size;
  int type;
  void* next;
  Metadata* metadata;
};

struct NewError : Sized<NewError> {
  const char* message;
  int code;
};

template <class Answer>
struct Question : Sized<Question<Answer>> {
  void* context;
  Answer answer{};
};

struct Api : Sized<Api> {
  Version version;
  void* internal;
  void* (*createError)(NewError*);
  std::array<void*, 3> beforeStream;
  void* (*getStream)(Question<void*>*);
  std::array<void*, 12> beforeOrdinal;
  void* (*getOrdinal)(Question<std::int32_t>*);
};

struct Buffer : Sized<Buffer> {
  int type;
  void* data;
  std::int64_t rank;
  const std::int64_t* dims;
};

struct Buffers : Sized<Buffers> {
  std::int64_t count;
  int* kinds;
  Buffer** buffers;
};

struct Text {
  const char* data;
  std::size_t size;
};

struct Attributes : Sized<Attributes> {
  std::int64_t count;
  int* kinds;
  Text** names;
  Text** values;  ///< All of our attributes are strings.
};

struct CallFrame : Sized<CallFrame> {
  const Api* api;
  void* context;
  int stage;
  Buffers arguments;
  Buffers results;
  Attributes attributes;
};

/// XLA's code for each DType, in the order of that enum.
inline constexpr std::array<int, 17> kTypeCodes{11, 10, 16, 12, 2, 3, 4, 5, 6, 7, 8, 9, 1, 20, 19, 25, 33};

}  // namespace xorlane::xla
