// Opens a function in a section of its own, which the linker drops if nothing calls it. Several modules may define one name.
.macro cudagen_function name
.section .text,"xr",discard,\name
.globl \name
.balign 16
\name:
.endm

.macro cudagen_jump target
jmp \target
.endm

// A function that jumps to the address in its slot, which has the layout of the loader's `Slot`. No call passes an
// argument in r11.
.macro cudagen_stub name, library, is_optional
cudagen_function \name
lea r11, [rip + .Lslot_\name]
jmp qword ptr [r11]
.section .data,"dw",associative,\name
.balign 8
.Lslot_\name:
.quad cudagen_first_call, .Lname_\name
.long \library, \is_optional
.Lname_\name:
.asciz "\name"
.text
.endm

// Resolves the slot in r11, and goes on to its function with every register that can hold an argument as it was. The
// first 32 bytes of the frame belong to the function that it calls.
.text
cudagen_first_call:
.seh_proc cudagen_first_call
sub rsp, 136
.seh_stackalloc 136
.seh_endprologue
mov [rsp + 32], rcx
mov [rsp + 40], rdx
mov [rsp + 48], r8
mov [rsp + 56], r9
.irp number, 0, 1, 2, 3
movups [rsp + 64 + 16 * \number], xmm\number
.endr
mov rcx, r11
call {resolve}
mov rcx, [rsp + 32]
mov rdx, [rsp + 40]
mov r8, [rsp + 48]
mov r9, [rsp + 56]
.irp number, 0, 1, 2, 3
movups xmm\number, [rsp + 64 + 16 * \number]
.endr
add rsp, 136
jmp rax
.seh_endproc
