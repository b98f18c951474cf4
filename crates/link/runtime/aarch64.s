.macro cudagen_jump target
b \target
.endm

// No call passes an argument in x16 or x17.
.macro cudagen_jump_through slot
adrp x17, \slot
add x17, x17, :lo12:\slot
ldar x16, [x17]
br x16
.endm

// Resolves the slot in x17, and goes on to its function with every register that can hold an argument as it was.
.pushsection .text.cudagen_first_call, "ax", %progbits
.balign 4
cudagen_first_call:
.cfi_startproc
stp x29, x30, [sp, #-224]!
.cfi_def_cfa_offset 224
.cfi_offset x29, -224
.cfi_offset x30, -216
mov x29, sp
stp x0, x1, [sp, #16]
stp x2, x3, [sp, #32]
stp x4, x5, [sp, #48]
stp x6, x7, [sp, #64]
str x8, [sp, #80]
stp q0, q1, [sp, #96]
stp q2, q3, [sp, #128]
stp q4, q5, [sp, #160]
stp q6, q7, [sp, #192]
mov x0, x17
bl {resolve}
mov x16, x0
ldp x0, x1, [sp, #16]
ldp x2, x3, [sp, #32]
ldp x4, x5, [sp, #48]
ldp x6, x7, [sp, #64]
ldr x8, [sp, #80]
ldp q0, q1, [sp, #96]
ldp q2, q3, [sp, #128]
ldp q4, q5, [sp, #160]
ldp q6, q7, [sp, #192]
ldp x29, x30, [sp], #224
br x16
.cfi_endproc
.popsection
