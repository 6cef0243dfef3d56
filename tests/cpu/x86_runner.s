# Makes the calls of an Emulator (emulator.h) under Bochs. This is the boot sector of its file: it
# reads the memory from the disk, makes the calls, writes the memory back and turns the machine off.

        .intel_syntax noprefix
        .set    MEMORY, 0x2000000       # kAddress
        .set    FIRST_SECTOR, 256       # kFileOffset
        .set    PAGE_TABLES, 0x10000
        .set    DISK, 0x1f0             # The ports of the first ATA channel.
        .set    READ, 0x20
        .set    WRITE, 0x30

        .code16
        .global _start
_start:
        cli
        cld
        xor     ax, ax
        mov     ds, ax
        in      al, 0x92                # Turn on address line 20.
        or      al, 2
        out     0x92, al

        # Map the first gigabyte onto itself, in pages of 2 MB. Bochs starts with zeroed memory.
        mov     ax, PAGE_TABLES / 16
        mov     es, ax
        mov     dword ptr es:[0], PAGE_TABLES + 0x1003
        mov     dword ptr es:[0x1000], PAGE_TABLES + 0x2003
        mov     di, 0x2000
        mov     eax, 0x83
next_page:
        mov     es:[di], eax
        add     eax, 0x200000
        add     di, 8
        cmp     di, 0x3000
        jb      next_page

        mov     eax, PAGE_TABLES
        mov     cr3, eax
        mov     eax, 0x40620            # OSXSAVE, OSXMMEXCPT, OSFXSR and PAE
        mov     cr4, eax
        mov     ecx, 0xc0000080         # EFER
        mov     eax, 0x100              # Long mode
        xor     edx, edx
        wrmsr
        mov     eax, 0x80000023         # Paging, floating point and protection
        mov     cr0, eax
        lgdt    [descriptors]
        .byte   0xea                    # A far jump into the 64-bit code segment.
        .word   long_mode, 8

        .code64
long_mode:
        mov     esp, MEMORY
        xor     ecx, ecx
        mov     eax, 0xe7               # The state of x87, SSE, AVX and AVX-512
        xsetbv
        mov     bl, READ
        call    move_memory

        mov     ebx, MEMORY + 8
next_call:
        mov     rax, [rbx]
        test    rax, rax
        jz      done
        mov     rdi, [rbx + 8]
        mov     rsi, [rbx + 16]
        mov     rdx, [rbx + 24]
        mov     rcx, [rbx + 32]
        mov     r8, [rbx + 40]
        mov     r9, [rbx + 48]
        call    rax
        add     rbx, 56
        jmp     next_call

done:
        mov     bl, WRITE
        call    move_memory
        mov     dx, 0x8900
        mov     esi, offset shutdown
        mov     ecx, 8
        rep outsb
        hlt

# Gives the disk the command in bl for each 256 sectors, up to the end that the first word names.
move_memory:
        mov     edi, MEMORY
        mov     esi, MEMORY
        mov     ebp, FIRST_SECTOR
next_command:
        mov     dx, DISK + 2
        mov     al, 0                   # 256 sectors
        out     dx, al
        lea     eax, [rbp - 0x20000000] # The top byte, 0xe0, asks for the first disk by sector number.
next_byte:
        inc     dx
        out     dx, al
        shr     eax, 8
        jnz     next_byte
        inc     dx
        mov     al, bl
        out     dx, al
next_sector:
        mov     dx, DISK + 7
        in      al, dx
        and     al, 0x88                # Wait until it is not busy, and wants data moved.
        cmp     al, 0x08
        jne     next_sector
        mov     dx, DISK
        mov     ecx, 256
        cmp     bl, READ
        jne     write_sector
        rep insw
        mov     esi, edi
        jmp     sector_moved
write_sector:
        rep outsw
sector_moved:
        inc     ebp
        test    bpl, bpl
        jnz     next_sector
        cmp     esi, [MEMORY]
        jb      next_command
        ret

shutdown:
        .ascii  "Shutdown"
segments:
        .quad   0, 0x00209a0000000000
descriptors:
        .word   15
        .long   segments

        .org    510
        .word   0xaa55
