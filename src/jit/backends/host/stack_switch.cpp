// A suspended stack has the callee-saved registers and the resume address on its top.
#include "jit/backends/host/stack_switch.h"

#include <algorithm>
#include <cstdint>

#if defined(__x86_64__)
#define XORLANE_SWITCH_STACKS                                \
  ".irp r, rbp, rbx, r12, r13, r14, r15; push %\\r; .endr\n" \
  "mov %rsp, (%rsi)\n"                                       \
  "mov %rdx, %rsp\n"                                         \
  ".irp r, r15, r14, r13, r12, rbx, rbp; pop %\\r; .endr\n"  \
  "pop %rax\n"                                               \
  "jmp *%rax\n"  // A `ret` would be mispredicted each time.
// The last word stands for the entry's own return address.
constexpr int kFrameWords = 8;
constexpr int kResumeWord = 6;
#elif defined(__aarch64__)
#define XORLANE_SWITCH_STACKS                                                             \
  ".irp r, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30; str x\\r, [sp, -16]!; .endr\n" \
  ".irp r, 8, 9, 10, 11, 12, 13, 14, 15; str d\\r, [sp, -16]!; .endr\n"                   \
  "mov x3, sp\n"                                                                          \
  "str x3, [x1]\n"                                                                        \
  "mov sp, x2\n"                                                                          \
  ".irp r, 15, 14, 13, 12, 11, 10, 9, 8; ldr d\\r, [sp], 16; .endr\n"                     \
  ".irp r, 3, 29, 28, 27, 26, 25, 24, 23, 22, 21, 20, 19; ldr x\\r, [sp], 16; .endr\n"    \
  "mov x30, 0\n"                                                                          \
  "ret x3\n"
// Each register takes two words, which keeps the stack aligned.
constexpr int kFrameWords = 40;
constexpr int kResumeWord = 16;
#else
#error "xorlane::jit runs on x86-64 and AArch64"
#endif

asm(".pushsection .text\n"
    ".p2align 4\n"
    ".globl xorlaneSwitchStacks\n"
    ".hidden xorlaneSwitchStacks\n"
    ".type xorlaneSwitchStacks, %function\n"
    "xorlaneSwitchStacks:\n" XORLANE_SWITCH_STACKS ".popsection");

xorlane::StackPointer xorlane::prepareStack(std::byte* top, void (*entry)(void*)) {
  std::uintptr_t* frame = reinterpret_cast<std::uintptr_t*>(top) - kFrameWords;
  std::fill_n(frame, kFrameWords, 0);
  frame[kResumeWord] = reinterpret_cast<std::uintptr_t>(entry);
  return frame;
}
