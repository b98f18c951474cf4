// Opens a function in a section of its own, which the linker drops if nothing calls it. Several modules may define one name.
.macro cudagen_function name
.pushsection .text.\name, "ax", %progbits
.weak \name
.hidden \name
.type \name, %function
.balign 16
\name:
.endm

// A function that jumps to the address in its slot. The slot has the layout of the loader's `Slot`.
.macro cudagen_stub name, library, is_optional
cudagen_function \name
cudagen_jump_through .Lslot_\name
.size \name, . - \name
.popsection
.pushsection .data.\name, "aw", %progbits
.balign 8
.Lslot_\name:
.quad cudagen_first_call, .Lname_\name
.long \library, \is_optional
.Lname_\name:
.asciz "\name"
.popsection
.endm
