.macro cudagen_jump target
jmp \target
.endm

// No call passes an argument in r11.
.macro cudagen_jump_through slot
lea r11, [rip + \slot]
jmp qword ptr [r11]
.endm

// Resolves the slot in r11, and goes on to its function with every register that can hold an argument as it was.
.pushsection .text.cudagen_first_call, "ax", %progbits
cudagen_first_call:
.cfi_startproc
.irp register, rdi, rsi, rdx, rcx, r8, r9, rax
push \register
.cfi_adjust_cfa_offset 8
.endr
sub rsp, 128
.cfi_adjust_cfa_offset 128
.irp number, 0, 1, 2, 3, 4, 5, 6, 7
movups [rsp + 16 * \number], xmm\number
.endr
mov rdi, r11
call {resolve}
mov r11, rax
.irp number, 0, 1, 2, 3, 4, 5, 6, 7
movups xmm\number, [rsp + 16 * \number]
.endr
add rsp, 128
.cfi_adjust_cfa_offset -128
.irp register, rax, r9, r8, rcx, rdx, rsi, rdi
pop \register
.cfi_adjust_cfa_offset -8
.endr
jmp r11
.cfi_endproc
.popsection
