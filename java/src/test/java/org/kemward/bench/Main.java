package org.kemward.bench;

import java.util.Collection;
import org.openjdk.jmh.annotations.Mode;
import org.openjdk.jmh.results.RunResult;
import org.openjdk.jmh.runner.Runner;
import org.openjdk.jmh.runner.RunnerException;
import org.openjdk.jmh.runner.options.OptionsBuilder;
import org.openjdk.jmh.runner.options.TimeValue;
import org.openjdk.jmh.runner.options.VerboseMode;
import org.openjdk.jmh.util.Statistics;

/** Runs {@link Operations} under JMH, and prints each provider beside the JDK. */
public final class Main {
    private Main() {}

    public static void main(String[] arguments) throws RunnerException {
        Collection<RunResult> results = new Runner(new OptionsBuilder().include(Operations.class.getName())
                .mode(Mode.SampleTime).timeUnit(java.util.concurrent.TimeUnit.MICROSECONDS).forks(1)
                .warmupIterations(5).warmupTime(TimeValue.seconds(1))
                .measurementIterations(5).measurementTime(TimeValue.seconds(1))
                .verbosity(VerboseMode.SILENT).shouldFailOnError(true).build()).run();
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
