// What xorlane declares of XLA's interface, against the header in JAX's package.
#include <xla/ffi/api/c_api.h>

#include "xla_ffi.h"

namespace xorlane::xla {

#define AGREE(Ours, own, Theirs, their) \
  static_assert(offsetof(Ours, own) == offsetof(Theirs, their) && sizeof(Ours::own) == sizeof(Theirs::their))

AGREE(Version, minor, XLA_FFI_Api_Version, minor_version);
AGREE(Metadata, version, XLA_FFI_Metadata, api_version);
AGREE(Metadata, traits, XLA_FFI_Metadata, traits);
AGREE(MetadataExtension, metadata, XLA_FFI_Metadata_Extension, metadata);
AGREE(NewError, code, XLA_FFI_Error_Create_Args, errc);
AGREE(Question<void*>, answer, XLA_FFI_Stream_Get_Args, stream);
AGREE(Question<std::int32_t>, answer, XLA_FFI_DeviceOrdinal_Get_Args, device_ordinal);
AGREE(Api, createError, XLA_FFI_Api, XLA_FFI_Error_Create);
AGREE(Api, getStream, XLA_FFI_Api, XLA_FFI_Stream_Get);
AGREE(Api, getOrdinal, XLA_FFI_Api, XLA_FFI_DeviceOrdinal_Get);
AGREE(Buffer, data, XLA_FFI_Buffer, data);
AGREE(Buffer, dims, XLA_FFI_Buffer, dims);
AGREE(Buffers, buffers, XLA_FFI_Args, args);
AGREE(Attributes, values, XLA_FFI_Attrs, attrs);
AGREE(CallFrame, context, XLA_FFI_CallFrame, ctx);
AGREE(CallFrame, results, XLA_FFI_CallFrame, rets);
AGREE(CallFrame, attributes, XLA_FFI_CallFrame, attrs);

static_assert(XLA_FFI_API_MAJOR == 0 && kMetadataExtension == XLA_FFI_Extension_Metadata);
static_assert(kCommandBufferCompatible == XLA_FFI_HANDLER_TRAITS_COMMAND_BUFFER_COMPATIBLE);
static_assert(kInvalidArgument == XLA_FFI_Error_Code_INVALID_ARGUMENT &&
              kInternalError == XLA_FFI_Error_Code_INTERNAL);
static_assert(kTypeCodes ==
              std::array<int, 17>{XLA_FFI_DataType_F32, XLA_FFI_DataType_F16, XLA_FFI_DataType_BF16,
                                  XLA_FFI_DataType_F64, XLA_FFI_DataType_S8, XLA_FFI_DataType_S16,
                                  XLA_FFI_DataType_S32, XLA_FFI_DataType_S64, XLA_FFI_DataType_U8,
                                  XLA_FFI_DataType_U16, XLA_FFI_DataType_U32, XLA_FFI_DataType_U64,
                                  XLA_FFI_DataType_PRED, XLA_FFI_DataType_F8E4M3FN, XLA_FFI_DataType_F8E5M2,
                                  XLA_FFI_DataType_F8E4M3FNUZ, XLA_FFI_DataType_F8E8M0FNU});

}  // namespace xorlane::xla
