/*
 * A stand-in for each function of a library that is loaded on first need. It jumps to the address
 * in the function's entry of `lazy_functions`. While there is none, util/library.c is called to
 * find it, with the registers that hold arguments put aside.
 */
#if defined(__x86_64__)
#include <cet.h>

.macro jump_through entry
    _CET_ENDBR
    mov \entry(%rip), %r11
    test %r11, %r11
    jz 1f
    jmp *%r11
1:  lea \entry(%rip), %r11
    jmp first_call
.endm

    .text
first_call:
    .irp register, rbp, rax, rdi, rsi, rdx, rcx, r8, r9
    push %\register
    .endr
    sub $136, %rsp
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    movaps %xmm\n, 16 * \n(%rsp)
    .endr
    mov %r11, %rdi
    call lazy_first_call
    mov %rax, %r11
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    movaps 16 * \n(%rsp), %xmm\n
    .endr
    add $136, %rsp
    .irp register, r9, r8, rcx, rdx, rsi, rdi, rax, rbp
    pop %\register
    .endr
    jmp *%r11

#elif defined(__aarch64__)

.macro jump_through entry
    adrp x16, \entry
    add x16, x16, :lo12:\entry
    ldar x17, [x16]
    cbz x17, first_call
    br x17
.endm

    .text
    .balign 4
first_call:
    stp x29, x30, [sp, -224]!
    mov x29, sp
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8
    str x\n, [sp, 16 + 8 * \n]
    .endr
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    str q\n, [sp, 96 + 16 * \n]
    .endr
    mov x0, x16
    bl lazy_first_call
    mov x17, x0
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8
    ldr x\n, [sp, 16 + 8 * \n]
    .endr
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    ldr q\n, [sp, 96 + 16 * \n]
    .endr
    ldp x29, x30, [sp], 224
    br x17

#endif

.macro lazy library, name, version=
    .text
    .globl \name
    .hidden \name
    .type \name, %function
\name:
    jump_through .Lentry_\name
    .size \name, . - \name

    .section .rodata.str1.1, "aMS", %progbits, 1
.Llibrary_\name: .asciz "\library"
.Lname_\name:    .asciz "\name"
.Lversion_\name: .asciz "\version"

    .data
.Lentry_\name: .quad 0, .Llibrary_\name, .Lname_\name, .Lversion_\name
.endm

    .data
    .balign 8
    .globl lazy_functions
    .hidden lazy_functions
lazy_functions:
#include "lazy_functions.h"
    .quad 0, 0, 0, 0

    .section .note.GNU-stack, "", %progbits
