package org.kemward.programs;

import java.nio.file.Files;
import java.nio.file.Path;
import java.security.Security;

/** Has the JDK load its configured providers while it makes its first temporary file, and prints the first. */
public final class TempFileFirst {
    private TempFileFirst() {}

    public static void main(String[] arguments) throws Exception {
        Files.delete(Files.createTempFile(Path.of("."), "first", null));
        System.out.println(Security.getProviders()[0].getName());
    }
}
