package org.kemward.internal.ffi;

import static java.nio.file.attribute.PosixFilePermission.OWNER_READ;
import static java.nio.file.attribute.PosixFilePermission.OWNER_WRITE;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.lang.foreign.Arena;
import java.lang.foreign.SymbolLookup;
import java.nio.file.FileAlreadyExistsException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.FileAttribute;
import java.nio.file.attribute.PosixFilePermissions;
import java.security.ProviderException;
import java.util.Random;
import java.util.Set;

/** Finds the native library and loads it, once. */
public final class Library {
    private static SymbolLookup symbols;

    private Library() {}

    /** Loads the library, or says what to do about its not loading. */
    public static synchronized SymbolLookup load() {
        if (symbols == null) {
            try {
                String given = System.getProperty("kemward.library");
                symbols = given == null ? openBundled() : openGiven(Path.of(given));
            } catch (IllegalCallerException e) {
                Module module = Library.class.getModule();
                throw new ProviderException("Kemward needs native access: start java with --enable-native-access="
                        + (module.isNamed() ? module.getName() : "ALL-UNNAMED"), e);
            }
        }
        return symbols;
    }

    @SuppressWarnings("restricted")
    private static SymbolLookup open(Path library) {
        return SymbolLookup.libraryLookup(library, Arena.global());
    }

    private static SymbolLookup openGiven(Path library) {
        try {
            return open(library);
        } catch (IllegalArgumentException e) {
            throw new ProviderException("kemward.library names " + library + ", which this system cannot load", e);
        }
    }

    /** Not {@code createTempFile}: its {@code SecureRandom} loads the providers, so it may be what is loading us. */
    private static Path createPrivateFile(Path folder, String name) throws IOException {
        FileAttribute<?>[] ownerOnly = folder.getFileSystem().supportedFileAttributeViews().contains("posix")
                ? new FileAttribute<?>[] {PosixFilePermissions.asFileAttribute(Set.of(OWNER_READ, OWNER_WRITE))}
                : new FileAttribute<?>[0];
        while (true) {
            try {
                return Files.createFile(folder.resolve("kemward" + new Random().nextLong() + name), ownerOnly);
            } catch (FileAlreadyExistsException taken) {
                continue;
            }
        }
    }

    private static SymbolLookup openBundled() {
        String platform = System.getProperty("os.name") + "-" + System.getProperty("os.arch");
        String name = System.mapLibraryName("kemward_ffi");
        Path folder = Path.of(System.getProperty("kemward.tmpdir", System.getProperty("java.io.tmpdir")));
        try (InputStream bundled = Library.class.getResourceAsStream("/META-INF/native/" + platform + "/" + name)) {
            if (bundled == null) {
                throw new ProviderException("this kemward.jar has no native library for " + platform
                        + ": build the jar on this platform, or name a library with -Dkemward.library=FILE");
            }
            // Written through the file that was made, which only this user can change.
            Path copy = createPrivateFile(folder, name);
            try {
                try (OutputStream output = Files.newOutputStream(copy)) {
                    bundled.transferTo(output);
                }
                return open(copy);
            } finally {
                Files.deleteIfExists(copy);
            }
        } catch (IOException | IllegalArgumentException e) {
            throw new ProviderException("Kemward cannot unpack and load its native library in " + folder
                    + ": name a folder that is writable and not mounted noexec with -Dkemward.tmpdir=DIR."
                    + " If it is both, build the jar on this system, whose C library may be older", e);
        }
    }
}
