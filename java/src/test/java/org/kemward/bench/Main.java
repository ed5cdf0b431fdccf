package org.kemward.bench;

import java.security.GeneralSecurityException;
import java.util.Collection;
import java.util.List;
import java.util.concurrent.TimeUnit;
import javax.net.ssl.SSLContext;
import org.openjdk.jmh.annotations.Mode;
import org.openjdk.jmh.results.RunResult;
import org.openjdk.jmh.runner.Runner;
import org.openjdk.jmh.runner.RunnerException;
import org.openjdk.jmh.runner.options.ChainedOptionsBuilder;
import org.openjdk.jmh.runner.options.OptionsBuilder;
import org.openjdk.jmh.runner.options.VerboseMode;
import org.openjdk.jmh.util.Statistics;

/** Runs the rows whose names start as the argument's pattern says under JMH, and prints each provider beside the JDK. */
public final class Main {
    private Main() {}

    public static void main(String[] arguments) throws GeneralSecurityException, RunnerException {
        ChainedOptionsBuilder options = new OptionsBuilder().include("\\.(?:" + arguments[0] + ")\\w*$")
                .mode(Mode.SampleTime).timeUnit(TimeUnit.MICROSECONDS).forks(1)
                .verbosity(VerboseMode.SILENT).shouldFailOnError(true);
        if (!List.of(SSLContext.getDefault().getSupportedSSLParameters().getNamedGroups()).contains(Link.GROUP)) {
            System.err.println("The TLS rows are left out: they need a JDK with hybrid TLS, such as 25.0.5 or 27.");
            options.exclude(Tls.class.getName());
        }
        Collection<RunResult> results = new Runner(options.build()).run();
        System.out.printf("JDK %s, microseconds%n%-18s %-13s %8s %8s %8s  %s%n", Runtime.version(), "operation",
                "provider", "mean", "p50", "p99", "JDK's mean / this");
        for (RunResult result : results) {
            String operation = result.getPrimaryResult().getLabel();
            Statistics times = result.getPrimaryResult().getStatistics();
            double jdk = results.stream().filter(other -> other.getPrimaryResult().getLabel().equals(operation)
                    && other.getParams().getParam("provider").equals("JDK")).findFirst().orElseThrow()
                    .getPrimaryResult().getScore();
            System.out.printf("%-18s %-13s %8.1f %8.1f %8.1f  %.2f%n", operation, result.getParams().getParam("provider"),
                    times.getMean(), times.getPercentile(50), times.getPercentile(99), jdk / times.getMean());
        }
    }
}
