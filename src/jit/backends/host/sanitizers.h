// Which sanitizers this build has. GCC says so with macros, and most releases of Clang only as features.
#pragma once

#if defined(__has_feature)
#define XORLANE_HAS_ASAN __has_feature(address_sanitizer)
#define XORLANE_HAS_TSAN __has_feature(thread_sanitizer)
#else
#define XORLANE_HAS_ASAN __SANITIZE_ADDRESS__
#define XORLANE_HAS_TSAN __SANITIZE_THREAD__
#endif
