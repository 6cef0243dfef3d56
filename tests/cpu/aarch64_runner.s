// Makes the calls of an Emulator (emulator.h) under QEMU. Standard input is its file.

        .global _start
_start:
        // mmap(kAddress, kSize, read | write | execute, MAP_SHARED | MAP_FIXED, 0, kFileOffset)
        mov     x0, #0x2000000
        mov     x1, #0x2000000
        mov     x2, #7
        mov     x3, #0x11
        mov     x4, #0
        mov     x5, #0x20000
        mov     x8, #222
        svc     #0

        add     x19, x0, #8
next_call:
        ldp     x9, x0, [x19], #16
        cbz     x9, done
        ldp     x1, x2, [x19], #16
        ldp     x3, x4, [x19], #16
        ldr     x5, [x19], #8
        blr     x9
        b       next_call

done:
        // exit(0)
        mov     x0, #0
        mov     x8, #93
        svc     #0
